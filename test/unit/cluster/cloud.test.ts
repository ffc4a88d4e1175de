import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { instanceExists } from "../../../core/cluster/cloud/instance-check";
import { readPlacement } from "../../../core/cluster/cloud/metadata";
import { MINUTE } from "../../../core/lib/clock";
import { messageOf } from "../../../core/lib/errors";
import type { CloudProvider } from "../../../core/model/registration";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { AZURE_COMPUTE, METADATA_SERVICES, metadataService } from "../../support/metadata-service";

const { signal } = new AbortController();
const folder = mkdtempSync(join(tmpdir(), "pw-cloud-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function read(provider: CloudProvider, answer: Parameters<typeof metadataService>[0], clock = new FakeClock()) {
  using service = metadataService(answer);
  return await readPlacement({ provider, metadataUrl: service.url }, clock, signal).catch(messageOf);
}

test.each([
  ["aws", "us-west-2-lax-1a", "us-west-2", "t3.small", "aws:///us-west-2-lax-1a/i-0abc"],
  ["gce", "europe-west1-b", "europe-west1", "e2-small", "gce://shop/europe-west1-b/vm-1"],
  [
    "azure",
    "westeurope-2",
    "westeurope",
    "Standard_B2s",
    "azure:///subscriptions/s/resourceGroups/shop/providers/Microsoft.Compute/virtualMachines/Vm1",
  ],
] as const)("%s names the zone %s", async (provider, zone, region, instanceType, providerID) => {
  expect(await read(provider, METADATA_SERVICES[provider])).toEqual({ zone, region, instanceType, providerID });
});

test("an Azure machine outside the zones gets its fault domain", async () => {
  expect(await read("azure", () => Response.json({ ...AZURE_COMPUTE, zone: "" }))).toMatchObject({ zone: "0" });
});

test("another cloud's service, a redirect, a web page and an endless answer are errors", async () => {
  expect(await read("aws", METADATA_SERVICES.gce)).toContain("answered 403 for /latest/api/token");
  expect(await read("gce", () => Response.redirect("/elsewhere"))).toContain("answered 302");
  expect(await read("gce", () => new Response("<html>Sign in</html>"))).toContain("no usable zone");
  expect(await read("azure", () => new Response("<html>"))).toContain("not JSON");
  expect(await read("azure", () => new Response("x".repeat(2 ** 21)))).toContain("larger than 1 MiB");
});

test("a silent service is given up on", async () => {
  const clock = new FakeClock();
  const silence = () => clock.advance(MINUTE).then(() => new Response());
  expect(await read("gce", silence, clock)).toContain("took longer than 5s");
});

function ask(script: string, providerID = "x://1", clock = new FakeClock()) {
  const command = join(folder, crypto.randomUUID());
  writeFileSync(command, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return instanceExists(command, { nodeName: "edge", providerID }, clock, signal).catch(messageOf);
}

test.each<[string, boolean | string]>([
  ["echo exists", true],
  ["echo gone", false],
  ["echo gone; echo denied >&2; exit 1", "ended with code 1: denied"],
  ["echo gone; kill -9 $$", "ended by SIGKILL"],
  ["true", "neither"],
  ["echo not gone", "neither"],
  ["printf 'gone%5000s' or-not", "far more than one word"],
])("the instance command `%s` gives %p", async (script, answer) => {
  expect(await ask(script)).toEqual(typeof answer === "string" ? expect.stringContaining(answer) : answer);
});

test("a provider ID arrives as one argument, and never as a flag", async () => {
  expect(await ask('printf "%s|" "$@"', "a b; $(echo c)")).toContain('"edge|a b; $(echo c)|"');
  expect(await ask("echo gone", "--help")).toContain("read as a flag");
});

test("a command that hangs is no answer, and is ended with its children", async () => {
  const [clock, pidFile] = [new FakeClock(), join(folder, "pid")];
  const answer = ask(`echo gone; sleep 60 & echo $! > ${pidFile}; wait`, "", clock);
  const pid = await eventually(() => Number(readFileSync(pidFile, "utf8")) || undefined);
  await clock.advance(MINUTE);
  expect(await answer).toContain("took longer than 30s");
  await eventually(
    async () =>
      (await Bun.file(`/proc/${pid}/cmdline`)
        .text()
        .catch(() => "")) === "",
  );
});
