import { expect, test } from "bun:test";
import { importBusybox } from "../../scripts/lab/busybox";
import { ROOT } from "../../scripts/tool";
import { dockerHost } from "../support/engine";
import { startLoad } from "../support/load";
import { filesLike, outputLike, readManual, readPage, readText, sessionSteps } from "../support/manual";
import { rootTest } from "../support/needs";
import { podwright, testNode } from "../support/node";

const readme = readPage("README.md");
const pages = readManual();

rootTest("the README's session prints what it shows, and its update fails no request", async () => {
  const steps = sessionSteps(readme.blocks.find(({ language }) => language === "console")?.text ?? "");
  expect(steps).toHaveLength(5);
  await using _image = await importBusybox(dockerHost, /image: (\S+)/.exec(readText("examples/web.yaml"))?.[1] ?? "");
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

test("every whole manifest in the manual and the examples gives a plan", async () => {
  await using node = testNode();
  const manifests = [
    ...pages.flatMap(({ path, blocks }) =>
      blocks.filter(({ language }) => language === "yaml").map(({ text }) => ({ path, text })),
    ),
    ...filesLike("examples/**/*.yaml").map((path) => ({ path, text: readText(path) })),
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
