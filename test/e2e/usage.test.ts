import { afterAll, expect, test } from "bun:test";
import { join } from "node:path";
import { version } from "../../package.json";
import { testNode } from "../support/node";
import { pod } from "../support/pods";

const node = testNode();
afterAll(() => node.dispose());
const good = node.write("good.yaml", pod("web"));
const bad = node.write(
  "bad.yaml",
  "apiVersion: v1\nkind: Pod\nmetadata: {name: Web}\nspec: {containers: [{name: a, image: b}]}\n",
);
const noEngine = ["--docker-host", `unix://${join(node.dir, "absent.sock")}`];

test.each(["run", "sync", "status", "logs", "probe", "port-forward", "exec"])(
  "%s has help with examples",
  async (command) => {
    const help = await node.cli([command, "--help"]);
    expect(help).toMatchObject({ code: 0, stderr: "" });
    expect(help.stdout).toMatch(new RegExp(`Examples:\\n.*\\n  podwright ${command}[\\s\\S]*--state-dir`));
  },
);

test("--version is the package's", async () => {
  expect(await node.cli(["--version"])).toMatchObject({ code: 0, stdout: `podwright ${version}\n` });
});

test.each([
  [2, [], "Usage:"],
  [2, ["stauts"], "Did you mean status?"],
  [2, ["stop", "web"], "Did you mean sync --delete?"],
  [2, ["rollout", "undo"], "Did you mean rollback"],
  [2, ["exec", "db", "psql", "-U", "ann"], "put the command after --: podwright exec db -- psql -U ann"],
  [2, ["exec", "web", "node", "--version"], "podwright exec web -- node --version"],
  [2, ["exec", "web", "df", "-h"], "podwright exec web -- df -h"],
  [2, ["exec", "web", "rsync", "-n", "/a/", "/b/"], "podwright exec web -- rsync -n /a/ /b/"],
  [2, ["-n=a", "exec", "web", "-it", "sh", "-c", "ls; x"], "podwright exec -n=a web -it -- sh -c 'ls; x'"],
  [2, ["exec", "web", "--contaner", "app", "--", "ls"], "unknown flag --contaner. Did you mean --container?"],
  [2, ["debug", "web", "--image", "busybox", "rm", "-i", "x"], "podwright debug web --image busybox -- rm -i x"],
  [2, ["probe", "db", "pg_isready", "-h", "x"], "podwright probe db -- pg_isready -h x"],
  [2, ["constructor"], 'unknown command "constructor"'],
  [2, ["--verbose"], "unknown flag --verbose"],
  [2, ["status", "--namespce", "x"], "Did you mean --namespace?"],
  [2, ["sync"], "podwright sync PATH"],
  [2, ["sync", "--timeout"], "--timeout needs a value"],
  [2, ["sync", good, "--timeout", "soon"], "--timeout takes a duration"],
  [2, ["sync", good, "--wait", "up"], "started, ready, completed"],
  [2, ["sync", good, "--delete", "--grace-period", "-1"], "--grace-period takes a whole number"],
  [2, ["sync", "absent.yaml"], "absent.yaml: no such file"],
  [2, ["sync", good, bad], "bad.yaml:3: metadata.name"],
  [2, ["sync", "/dev/zero"], "/dev/zero"],
  [2, ["sync", good, "-n", "../up"], "--namespace takes"],
  [2, ["run", "--manifest-url", "ftp://127.0.0.1/x"], "http://"],
  [2, ["run", "--state-dir", good], "it is a file"],
  [2, ["run", "--node-name", "a b"], "--node-name takes"],
  [2, ["run", "--system-reserved", "gpu=1"], "--system-reserved takes"],
  [3, ["run", ...noEngine], "absent.sock"],
  [3, ["sync", good, ...noEngine], "absent.sock"],
  [3, [...noEngine, "status"], "absent.sock"],
  [3, ["logs", "web", ...noEngine], "absent.sock"],
  [1, ["logs", "web"], 'pod "web" not found'],
])("exit code %d for %j", async (code, args, words) => {
  const result = await node.cli(args);
  expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(words) });
  expect(result.stderr).not.toMatch(/^\s+at /m);
});
