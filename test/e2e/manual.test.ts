import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseInvocation } from "../../cli/args/command";
import { allCommands, commandIndex } from "../../cli/args/command-table";
import { messageOf } from "../../core/lib/errors";
import { importBusybox } from "../../scripts/lab/busybox";
import { ROOT } from "../../scripts/tool";
import { dockerHost } from "../support/engine";
import { startLoad } from "../support/load";
import { filesLike, outputLike, podwrightCalls, readPage, sessionSteps } from "../support/manual";
import { rootTest } from "../support/needs";
import { podwright, testNode } from "../support/node";

const readme = readPage("README.md");
const pages = [readme, ...filesLike("docs/*.md").map(readPage), readPage("CHANGELOG.md")];
const commands = await allCommands();
const textOf = (path: string) => readFileSync(join(ROOT, path), "utf8");

rootTest("the README's session prints what it shows, and its update fails no request", async () => {
  const steps = sessionSteps(readme.blocks.find(({ language }) => language === "console")?.text ?? "");
  expect(steps).toHaveLength(5);
  await using _image = await importBusybox(dockerHost, /image: (\S+)/.exec(textOf("examples/web.yaml"))?.[1] ?? "");
  await using node = testNode();
  const follow = async (some: typeof steps) => {
    for (const { typed, shown } of some) {
      const script = `podwright() { ${podwright.join(" ")} "$@"; }; ${typed}`;
      const { code, stdout, stderr } = await node.cli([script], { command: ["sh", "-c"], cwd: ROOT });
      expect({ code, stdout }, `${typed}\n${stderr}`).toEqual({
        code: 0,
        stdout: expect.stringMatching(outputLike(shown)),
      });
    }
  };
  await follow(steps.slice(0, 1));
  await using load = startLoad({ url: "http://127.0.0.1:30080/", clients: 1 });
  await load.answered("version 1 on web-0");
  await follow(steps.slice(1, -1));
  expect((await load.stop()).failures).toEqual([]);
  await follow(steps.slice(-1));
});

function complaintAbout(args: string[]) {
  const index = commandIndex(args);
  const command = commands.find(({ meta }) => meta.name === args[index]);
  const isMeta = (arg: string) => ["--help", "-h", "--version"].includes(arg);
  // COMMAND and its like stand for any.
  if (!command) return args.every(isMeta) || /^[A-Z]+$/.test(args[index] ?? "") ? undefined : "no such command";
  try {
    parseInvocation(
      command.args,
      args.toSpliced(index, 1).filter((arg) => !isMeta(arg)),
    );
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

test("the check of command lines sees a wrong one", () => {
  const shell =
    "cat a | podwright sync - --wiat ready\npodwright status \\\n  -o 'a b' # c\n$ sudo podwright stats > d";
  expect(podwrightCalls(shell).map(complaintAbout)).toEqual([
    "unknown flag --wiat. Did you mean --wait?",
    '--output is one of wide, json, yaml, name, not "a b"',
    "no such command",
  ]);
});

test("every command line in the manual, the help and the examples parses", () => {
  const texts = [
    ...pages.flatMap(({ path, blocks, spans }) => [
      ...blocks.flatMap(({ language, text }) =>
        language === "sh" ? [[path, text]] : language === "console" ? [[path, text.replace(/^(?!\$ ).*/gm, "")]] : [],
      ),
      ...spans.map((text) => [path, text]),
    ]),
    ...commands.flatMap(({ meta, examples }) => examples.map(([, line]) => [`${meta.name} --help`, line])),
    ...filesLike("examples/*.{yaml,service}").map((path) => [path, textOf(path)]),
  ];
  const calls = texts.flatMap(([place, text = ""]) => podwrightCalls(text).map((args) => ({ place, args })));
  expect(calls.length).toBeGreaterThan(50);
  const wrong = calls.map((call) => ({ ...call, complaint: complaintAbout(call.args) }));
  expect(wrong.filter(({ complaint }) => complaint)).toEqual([]);
});

test("every whole manifest in the manual and the examples gives a plan", async () => {
  await using node = testNode();
  const manifests = [
    ...pages.flatMap(({ path, blocks }) =>
      blocks.filter(({ language }) => language === "yaml").map(({ text }) => ({ path, text })),
    ),
    ...filesLike("examples/**/*.yaml").map((path) => ({ path, text: textOf(path) })),
  ].filter(({ text }) => /^kind:/m.test(text));
  expect(manifests.length).toBeGreaterThan(2);
  for (const { path, text } of manifests) {
    const { code, stdout, stderr } = await node.cli(["sync", "--dry-run", "-"], { stdin: text });
    expect({ code, stdout }, `${path}: ${stderr}`).toEqual({
      code: 0,
      stdout: expect.stringContaining("would be created"),
    });
  }
});

test("every relative link leads to a file, and to a heading that it has", () => {
  const links = pages.flatMap(({ path, links }) =>
    links.filter((href) => !/^[a-z]+:/.test(href)).map((href) => ({ path, href })),
  );
  expect(links.length).toBeGreaterThan(20);
  const broken = links.filter(({ path, href }) => {
    const [file, anchor] = href.split("#");
    const target = file ? join(dirname(path), file) : path;
    if (!existsSync(join(ROOT, target))) return true;
    return anchor !== undefined && target.endsWith(".md") && !readPage(target).anchors.includes(anchor);
  });
  expect(broken.map(({ path, href }) => `${path}: ${href}`)).toEqual([]);
});
