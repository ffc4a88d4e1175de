import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Command, configuredInvocation } from "../../../cli/args/command";
import { type Flag, hintOf } from "../../../cli/args/flag";
import { variableOf, withOrigin } from "../../../cli/args/settings";
import portForward from "../../../cli/commands/port-forward";
import run from "../../../cli/commands/run";
import sync from "../../../cli/commands/sync";
import { Failure } from "../../../core/lib/errors";
import { ROOT } from "../../../scripts/tool";

const folder = mkdtempSync(join(tmpdir(), "settings-"));
const file = join(folder, "config.yaml");
afterAll(() => rmSync(folder, { recursive: true }));

async function read(text: string, args: string[] = [], env = {}, command: Command = run) {
  writeFileSync(file, text);
  const { invocation, settings } = await configuredInvocation(command, args, { PODWRIGHT_CONFIG: file, ...env });
  return { flags: invocation.flags as Record<string, unknown>, paths: invocation.positionals, settings };
}

test("a variable and a key each set every flag of run as the flag does", async () => {
  const sample = (flag: Flag) => (flag.type === "boolean" ? String(!flag.default) : (flag.choices?.at(-1) ?? "/x"));
  const all = Object.entries(run.args).filter(([name]) => !["config", "host", "sudo"].includes(name));
  const typed = await read(
    "",
    all.map(([name, flag]) => `--${name}=${sample(flag)}`),
  );
  const variables = Object.fromEntries(all.map(([name, flag]) => [variableOf(name), sample(flag)]));
  const keys = Object.fromEntries(all.map(([name, flag]) => [name, sample(flag)]));
  expect(typed.flags).toMatchObject({ "state-dir": "/x", "register-node": false, "manifest-url": ["/x"] });
  expect((await read("", [], variables)).flags).toEqual(typed.flags);
  expect((await read(JSON.stringify(keys, null, "\t"))).flags).toEqual(typed.flags);
});

test("a variable sets --host, and the file is then left for the server. The file cannot set it", async () => {
  const { flags } = await read("state-dir: /local", [], { PODWRIGHT_HOST: "ssh://a", PODWRIGHT_SUDO: "true" });
  expect([flags.host, flags.sudo, flags["state-dir"]]).toEqual(["ssh://a", true, undefined]);
  await expect(read("host: ssh://a")).rejects.toThrow(":1: host cannot be set here. Use --host or PODWRIGHT_HOST.");
});

test("a flag beats a variable, which beats the file", async () => {
  const text = "max-pods: 1\nzone: file\nregion: file\ncluster-dns: [a, b]\ndocker-host: file\npaths: [/file]";
  const env = { PODWRIGHT_MAX_PODS: "2", PODWRIGHT_ZONE: "env", PODWRIGHT_REGION: "", DOCKER_HOST: "docker" };
  const { flags, paths } = await read(text, ["--max-pods=3", "--cluster-dns=c"], env);
  expect(flags).toMatchObject({ "max-pods": "3", zone: "env", region: "file", "cluster-dns": ["c"] });
  expect([flags["docker-host"], paths]).toEqual(["docker", ["/file"]]);

  const more = { ...env, PODWRIGHT_PATHS: "/a:/b", PODWRIGHT_DOCKER_HOST: "own", PODWRIGHT_MANIFEST_URL: "a,b\nc" };
  expect(await read(text, [], more)).toMatchObject({
    paths: ["/a", "/b"],
    flags: { "docker-host": "own", "manifest-url": ["a,b", "c"] },
  });
  expect((await read(text, ["typed"], more)).paths).toEqual(["typed"]);
  expect((await read(text, ["--config", ""])).flags["max-pods"]).toBe("110");
});

test("relative paths start at the file, and other values stay as written", async () => {
  const text =
    "paths: [pods, /abs]\nstate-dir: s\ncni-bin-dir: a,/b\ninstance-exists-command: ask\nnode-name: 007\nzone: no";
  expect(await read(text)).toMatchObject({
    paths: [join(folder, "pods"), "/abs"],
    flags: {
      "state-dir": join(folder, "s"),
      "cni-bin-dir": [`${folder}/a,/b`],
      "instance-exists-command": "ask",
      "node-name": "007",
      zone: "no",
    },
  });
});

test("a flag whose value is a path declares it", () => {
  const named = Object.entries({ ...run.args, ...sync.args }).filter(([, flag]) =>
    /^(FILE|DIR|PATH)/.test(hintOf(flag)),
  );
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter(([, flag]) => !flag.path)).toEqual([]);
});

test("the file's log level is the agent's, and the variable is for every command", async () => {
  const level = async (command, env = {}) => (await read("log-level: error", [], env, command)).flags["log-level"];
  expect([await level(run), await level(sync)]).toEqual(["error", "info"]);
  expect(await level(sync, { PODWRIGHT_LOG_LEVEL: "debug" })).toBe("debug");
});

test("other commands take what finds the node, and not a flag that only shares its name", async () => {
  const text = "state-dir: /s\naddress: 0.0.0.0\nnamespace: prod\nmax-pods: 5\npaths: [/p]";
  const forward = await read(text, [], { PODWRIGHT_ADDRESS: "0.0.0.0" }, portForward);
  expect([...forward.settings.keys()]).toEqual(["state-dir"]);
  expect(await read(text, [], {}, sync)).toMatchObject({ paths: [], flags: { "max-pods": "5", namespace: undefined } });
});

test.each([
  "# a node\nstate-dir: s # here\nnode-name: 'a'",
  '{\n\t"node-name": "a",\n\t"state-dir": "s"\n}',
  "{ state-dir: s }",
  "node-name: 007\r\nstate-dir: no\r\n",
  "\ufeffstate-dir: s",
  "zone: &z a\nnode-name: *z",
  "node-name: a\nnode-name: b",
  "state-dir: ''",
  "state-dir: 's",
])("other commands read %j as run does", async (text) => {
  const found = (command: Command) =>
    read(text, [], {}, command).then(({ settings }) => [settings.get("state-dir"), settings.get("node-name")], String);
  expect(await found(portForward)).toEqual(await found(run));
});

test.each([
  ["zone: a\nmax-pod: 1", ':2: unknown key "max-pod". Did you mean "max-pods"?'],
  ["config: other.yaml", ':1: unknown key "config"'],
  ["constructor: 1", ':1: unknown key "constructor"'],
  ["\n\nlog-format: xml", ':3: --log-format is one of text, json, not "xml"'],
  ["register-node: maybe", ":1: --register-node is one of true, false"],
  ["max-pods: [1]", ":1: max-pods takes one value (N), not a list"],
  [
    "manifest-url-header:\n- a:b\n- Token: hush",
    ":3: manifest-url-header takes a list of values (NAME:VALUE), not a map",
  ],
  ["state-dir:", ":1: state-dir has no value"],
  ["state-dir: ~/s", ":1: state-dir has a ~"],
  ["paths: [http://localhost/a]", ":1: paths takes a path"],
  ["zone: a\nzone: b", ':2: "zone" is already set on line 1'],
  ["zone: a\n---\nregion: b", ":3: a second document"],
  ["- a", ":1: expected keys and values"],
  ['zone: a\nregion: "b', ":2: "],
])("%j is refused with its line", async (text, message) => {
  await expect(read(text)).rejects.toMatchObject({ kind: "usage", message: expect.stringContaining(file + message) });
});

test.each([
  ["/dev/zero", "larger than 1 MiB"],
  [folder, "it is a folder"],
  [join(folder, "absent"), "no such file"],
])("--config %s is refused", async (path, message) => {
  await expect(read("", ["--config", path])).rejects.toThrow(message);
});

test("a command's own complaint gains the place of the value, unless that was typed", async () => {
  const { settings } = await read("zone: a\nmax-pods: 0", ["--zone=b"], { PODWRIGHT_REGION: "c" });
  const placed = (message: string, flags = message.match(/--[a-z-]+/g) ?? []) =>
    (withOrigin(new Failure("usage", message, { flags }), settings) as Error).message;
  expect(placed("--max-pods is low")).toBe(`${file}:2: --max-pods is low`);
  expect(placed("Drop --region.")).toBe("Drop --region.\n--region is set by PODWRIGHT_REGION.");
  expect(placed("--zone is wrong")).toBe("--zone is wrong");
});

test("the manual's example is accepted", async () => {
  const [, example = ""] = /```yaml\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/install.md"), "utf8")) ?? [];
  expect((await read(example)).flags["manifest-url-header"]).toEqual(["Authorization: Bearer TOKEN"]);
});
