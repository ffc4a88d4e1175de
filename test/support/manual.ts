import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/tool";

export interface ManualPage {
  /** From the checkout's root. */
  path: string;
  blocks: { language: string; text: string }[];
  spans: string[];
  links: string[];
  anchors: string[];
}

export function filesLike(pattern: string) {
  return [...new Bun.Glob(pattern).scanSync(ROOT)].sort();
}

export function readPage(path: string) {
  const page: ManualPage = { path, blocks: [], spans: [], links: [], anchors: [] };
  const keep = <T>(list: T[], item: T, text: string) => {
    list.push(item);
    return text;
  };
  Bun.markdown.render(readFileSync(join(ROOT, path), "utf8"), {
    code: (text, meta) => keep(page.blocks, { language: meta?.language ?? "", text }, text),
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
