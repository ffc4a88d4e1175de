import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseInvocation } from "../../cli/args/command";
import { allCommands, commandIndex } from "../../cli/args/command-table";
import { messageOf } from "../../core/lib/errors";
import { ROOT } from "../../scripts/tool";
import { filesLike, podwrightCalls, readManual, readPage, readText } from "../support/manual";

const pages = readManual();
const commands = await allCommands();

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
    ...filesLike("examples/*.{yaml,service}").map((path) => [path, readText(path)]),
  ];
  const calls = texts.flatMap(([place, text = ""]) => podwrightCalls(text).map((args) => ({ place, args })));
  expect(calls.length).toBeGreaterThan(50);
  const wrong = calls.map((call) => ({ ...call, complaint: complaintAbout(call.args) }));
  expect(wrong.filter(({ complaint }) => complaint)).toEqual([]);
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
