import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/tool";

export interface ManualPage {
  /** From the checkout's root. */
  path: string;
  /** `section` is the anchor of the heading above it. */
  blocks: { language: string; text: string; section?: string }[];
  spans: string[];
  links: string[];
  anchors: string[];
}

export function filesLike(pattern: string) {
  return [...new Bun.Glob(pattern).scanSync(ROOT)].sort();
}

export function readText(path: string) {
  return readFileSync(join(ROOT, path), "utf8");
}

export function readManual() {
  return ["README.md", "CHANGELOG.md", ...filesLike("docs/*.md")].map(readPage);
}

export function readPage(path: string) {
  const page: ManualPage = { path, blocks: [], spans: [], links: [], anchors: [] };
  const keep = <T>(list: T[], item: T, text: string) => {
    list.push(item);
    return text;
  };
  Bun.markdown.render(readText(path), {
    code: (text, meta) =>
      keep(page.blocks, { language: meta?.language ?? "", text, section: page.anchors.at(-1) }, text),
    codespan: (text) => keep(page.spans, text, text),
    link: (text, { href }) => keep(page.links, href, text),
    image: (text, { src }) => keep(page.links, src, text),
    heading: (text) => keep(page.anchors, anchorOf(text), text),
  });
  return page;
}

/** As GitHub makes it. */
function anchorOf(heading: string) {
  return heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");
}

/** The arguments of each podwright command in some shell, up to a pipe, a redirection or a comment. */
export function podwrightCalls(shell: string) {
  const start = /(?:^(?:\$ |#? +)?|[|;&(] *|sudo |ExecStart=\S*\/)(?:\w+=\S+ )*(?:\S*dist\/)?podwright +(.*)/gm;
  return [...shell.replaceAll("\\\n", " ").matchAll(start)].map(([, line = ""]) => {
    const words = line.match(/(?:'[^']*'|"[^"]*"|[^\s'"|;&<>)])+|[|;&<>)]/g) ?? [];
    const end = words.findIndex((word) => /^[|;&<>)#]/.test(word));
    return (end < 0 ? words : words.slice(0, end)).map((word) => word.replace(/'([^']*)'|"([^"]*)"/g, "$1$2"));
  });
}

/** The commands of a `console` block, each with the lines that it is shown to print. */
export function sessionSteps(session: string) {
  return session
    .split(/^\$ /m)
    .slice(1)
    .map((step) => {
      const [typed = "", ...shown] = step.trimEnd().split("\n");
      return { typed, shown };
    });
}

/** Matches output that has just these lines. `...` stands for any lines, or the rest of one; ages and spacing may differ. */
export function outputLike(shown: string[]) {
  const line = (text: string) =>
    text
      .split(/ +/)
      .map((word) => (word === "..." ? ".*" : /^(\d+[smh])+$/.test(word) ? "\\w+" : RegExp.escape(word)))
      .join(" +");
  return new RegExp(`^${shown.map((text) => (text.trim() === "..." ? "(.*\\n)*" : `${line(text)}\\n`)).join("")}$`);
}
