import { expect, test } from "bun:test";
import { filesLike, readManual, readText } from "../support/manual";
import { testNode } from "../support/node";

const pages = readManual();

test("every whole manifest in the manual and the examples gives a plan", async () => {
  await using node = testNode();
  const manifests = [
    ...pages.flatMap(({ path, blocks }) =>
      blocks.filter(({ language }) => language === "yaml").map(({ text }) => ({ path, text })),
    ),
    ...filesLike("examples/**/*.yaml").map((path) => ({ path, text: readText(path) })),
  ].filter(({ text }) => /^kind: (?!HelmChart)/m.test(text));
  expect(manifests.length).toBeGreaterThan(2);
  for (const { path, text } of manifests) {
    const { code, stdout, stderr } = await node.cli(["sync", "--dry-run", "-"], { stdin: text });
    expect({ code, stdout }, `${path}: ${stderr}`).toEqual({
      code: 0,
      stdout: expect.stringContaining("would be created"),
    });
  }
});
