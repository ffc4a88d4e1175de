import { expect, test } from "bun:test";
import { testNode } from "../support/node";
import { oneShot } from "../support/pods";

test("a sync with no agent sets the unsafe sysctls that its flag allows", async () => {
  await using node = testNode();
  const names = ["net.ipv4.ip_forward", "net.ipv4.conf.all.src_valid_mark", "kernel.msgmni"];
  const securityContext = { sysctls: names.map((name) => ({ name, value: "1" })) };
  const file = node.write("vpn.yaml", oneShot("vpn", `sysctl -n ${names.join(" ")}`, { securityContext }));

  const refused = await node.cli(["sync", "--dry-run", file]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(`--allowed-unsafe-sysctls ${names}`) });
  const tooWide = await node.cli(["sync", file, "--allowed-unsafe-sysctls", "kernel.*"]);
  expect(tooWide).toMatchObject({ code: 2, stderr: expect.stringContaining("namespaced sysctls") });

  const flag = ["--allowed-unsafe-sysctls", "net.ipv4.*,kernel.msgmni"];
  expect(await node.cli(["sync", "--dry-run", file, ...flag])).toMatchObject({ code: 0 });
  expect(await node.cli(["sync", "--wait", "completed", file, ...flag])).toMatchObject({ code: 0 });
  expect((await node.cli(["logs", "vpn"])).stdout).toBe("1\n1\n1\n");
});
