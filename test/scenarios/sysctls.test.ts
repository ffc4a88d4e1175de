import { expect, test } from "bun:test";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { checkSysctls, isSysctlPattern, sysctlNamespaceOf } from "../../core/podspec/sysctls";
import { pod } from "../support/pods";
import { startWorld } from "../support/world";

const FORWARD = "net.ipv4.ip_forward";
const MARK = "net.ipv4.conf.all.src_valid_mark";

function setting(names: string[], spec: object = {}) {
  const securityContext = { sysctls: names.map((name) => ({ name, value: "1" })) };
  return pod("vpn", { securityContext, ...spec }, { namespace: "default", uid: "1" });
}

test.each([
  ["net.ipv4.tcp_syncookies", [], {}, undefined],
  [FORWARD, [FORWARD], {}, undefined],
  [MARK, ["net.ipv4.conf.*"], {}, undefined],
  ["net/ipv4/ip_forward", [FORWARD], {}, undefined],
  [FORWARD, ["net/ipv4/*"], {}, undefined],
  ["kernel.msgmax", ["kernel.msg*"], { hostNetwork: true }, undefined],
  [FORWARD, ["net.ipv4.ip"], {}, "not allowlisted. To allow it"],
  ["kernel.msgmax", [], {}, 'forbidden sysctl: "kernel.msgmax" not allowlisted'],
  ["kernel.shm_next_id", ["kernel.shm*"], {}, "cannot be"],
  ["vm.max_map_count", ["net.*"], {}, "Set it on the host"],
  [FORWARD, ["net.*"], { hostNetwork: true }, "not allowed with host net enabled"],
  ["net/ipv4/tcp_syncookies", [], { hostNetwork: true }, "not allowed with host net enabled"],
  ["fs.mqueue.msg_max", ["fs.mqueue.*"], { hostIPC: true }, "not allowed with host ipc enabled"],
])("%s with %j allowed and %j", (name, allowed, spec, words) => {
  expect(checkSysctls(setting([name], spec), allowed)?.message).toEqual(words && expect.stringContaining(words));
});

test("only namespaced names and patterns can be allowed", () => {
  const good = ["net.*", "net/ipv4/*", "kernel.shm*", "kernel.msg*", "kernel.sem", "fs.mqueue.*", FORWARD];
  const bad = ["*", "net*", "kernel.*", "vm.swappiness", "net.*.forwarding", "net.", "fs.*", "NET.a"];
  expect([...good, ...bad].filter((text) => isSysctlPattern(text) && sysctlNamespaceOf(text))).toEqual(good);
});

test("a sync and its dry run are refused with the flag that would allow the pod", async () => {
  await using world = await startWorld({ allowedUnsafeSysctls: ["net.core.*"] });
  for (const dryRun of [true, false]) {
    const syncing = world.sync(setting(["net.core.somaxconn", FORWARD, MARK]), { dryRun });
    await expect(syncing).rejects.toThrow(`--allowed-unsafe-sysctls ${FORWARD},${MARK}`);
  }
});

test("a followed pod waits until an agent allows its sysctls, and runs on when the next does not", async () => {
  await using world = await startWorld();
  await world.write("vpn.yaml", setting([FORWARD, "net/ipv4/conf/eth0.1/rp_filter"]));
  expect(await world.status("vpn")).toMatchObject({ phase: "Pending", reason: "SysctlForbidden" });

  await world.restart({ policy: { ...world.policy, allowedUnsafeSysctls: ["net.ipv4.*"] } });
  await world.settleFiles();
  expect(world.find("vpn", SANDBOX_NAME).config).toMatchObject({
    sysctls: { [FORWARD]: "1", "net.ipv4.conf.eth0/1.rp_filter": "1" },
  });

  await world.restart();
  await world.settleFiles();
  expect([world.running(), world.count("createContainer")]).toEqual([["main"], 1]);
});
