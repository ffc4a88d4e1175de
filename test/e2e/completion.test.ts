import { afterAll, beforeAll, expect, test } from "bun:test";
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { wordsOf } from "../../cli/completion/words";
import { eventually } from "../support/eventually";
import { testWith } from "../support/needs";
import { podwright, testNode } from "../support/node";
import { idle, pod, secret } from "../support/pods";

const node = testNode();
afterAll(() => node.dispose());

beforeAll(async () => {
  // A pod has its name before it runs, and these never do.
  const containers = ["app", "sidecar"].map((name) =>
    idle(name, { image: "localhost/absent", imagePullPolicy: "Never" }),
  );
  const pods = [
    pod("web", { containers }),
    pod("worker", { containers }),
    pod("db", { containers }, { namespace: "prod" }),
  ];
  await node.cli(["sync", "--app", "shop", node.write("pods.yaml", [secret("login", {}), ...pods])]);
  chmodSync(
    node.write("../bin/podwright", `#!/bin/sh\nexec ${podwright.map((word) => `'${word}'`).join(" ")} "$@"\n`),
    0o755,
  );
  mkdirSync(join(node.dir, "elsewhere"));
});

test.concurrent.each([
  ["s", "sync status"],
  ["-n prod lo", "logs"],
  ["logs --ti", "--timestamps"],
  ["status -o ", "wide json yaml name"],
  ["sync --wait=c", "completed"],
  ["run --register-node=", "true false"],
  ["status web ", "worker"],
  ["logs -f w", "web worker"],
  ["-n prod exec ", "db"],
  ["logs web s", "sidecar"],
  ["exec pod/web -itc ", "app sidecar"],
  ["status --namespace ", "default prod"],
  ["status --state-dir elsewhere ", ""],
  ["rollback ", "shop"],
  ["rollback shop ", ""],
  ["sync --app s", "shop"],
  ["status --apps ", "shop"],
  ["status --secrets ", "login"],
  ["status secret/", "secret/login"],
  ["status cm/", ""],
  ["exec web -- ", ""],
  ["port-forward web ", ""],
  ["logs --nonsense ", ""],
  ["sync ", ":files"],
  ["top --sort-by ", "name cpu memory"],
  ["top web ", "worker"],
  ["debug web -c ", "app sidecar"],
  ["cp wo", "worker:"],
  ["cp notes", ":files"],
  ["cp web:/etc ", ":files"],
  ["cp . web:/tmp -c ", "app sidecar"],
  ["run --kubeconfig ", ":files"],
  ["run --state-dir=", ":folders"],
  ["completion ", "bash zsh fish"],
])("podwright %s⇥ offers %j", async (line, expected) => {
  const { code, stdout, stderr } = await node.cli(["__complete", `podwright ${line}`]);
  expect([code, stderr, stdout.replace(/(\t.*)?\n/g, " ").trim()]).toEqual([0, "", expected]);
});

test("quotes, escapes, ~ and variables are read as a shell reads them", () => {
  const line = String.raw`a "b $X" 'c $X' d\ e ~/f "g`;
  expect(wordsOf(line, { X: "x", HOME: "/h" })).toEqual(["a", "b x", "c $X", "d e", "/h/f", "g"]);
});

const SHELLS = {
  bash: [["--norc"], "set -o emacs; source <(podwright completion bash)"],
  zsh: [["-f"], "bindkey -e; autoload compinit; compinit -uD; source <(podwright completion zsh)"],
  fish: [["--no-config"], "podwright completion fish | source"],
} as const;

for (const [shell, [flags, setUp]] of Object.entries(SHELLS)) {
  testWith(shell)(`Tab completes a line in ${shell}`, async () => {
    let screen = "";
    const child = Bun.spawn([shell, ...flags, "-i"], {
      cwd: node.dir,
      env: { ...process.env, ...node.env, HOME: node.dir, TERM: "dumb", PATH: `${node.dir}/bin:${process.env.PATH}` },
      terminal: {
        cols: 200,
        data(_, bytes) {
          screen += Buffer.from(bytes).toString();
        },
      },
    });
    const type = (keys: string, expected: string) => {
      child.terminal?.write(keys);
      return eventually(() => screen.includes(expected), { what: expected, context: () => screen });
    };
    try {
      await type(`${setUp}; printf '<%s>' set up\r`, "<set><up>");
      // Ctrl-A goes to the line's start, so that the completed words are printed and not run.
      const show = "\x01printf '<%s>' \r";
      await type(
        `podwright lo\t-n pr\td\t--container=si\t--timest\t${show}`,
        "<logs><-n><prod><db><--container=sidecar><--timestamps>",
      );
      await type(
        `podwright sync manifests/po\t--wait com\t--state-dir=els\t${show}`,
        "<manifests/pods.yaml><--wait><completed><--state-dir=elsewhere",
      );
      await type(`podwright cp wor\t/etc manifests/po\t${show}`, "<cp><worker:/etc><manifests/pods.yaml>");
    } finally {
      child.kill("SIGKILL");
      await child.exited;
      child.terminal?.close();
    }
  });
}
