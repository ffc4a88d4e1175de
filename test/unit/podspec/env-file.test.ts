import { afterAll, expect, test } from "bun:test";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileValue } from "../../../core/podspec/env-file";
import { waitingReasonFrom } from "../../../core/podspec/setup-errors";
import { readBeneath } from "../../../core/volumes/open-beneath";

const dir = mkdtempSync(join(tmpdir(), "pw-env-"));
const volume = join(dir, "volume");
mkdirSync(volume);
afterAll(() => rmSync(dir, { recursive: true }));

const context = { readVolumeFile: (_: string, path: string, limit: number) => readBeneath(volume, path, limit) };
const valueAt = (path: string, optional = false) =>
  fileValue(context, { volumeName: "v", path, key: "KEY", optional })?.toString();

function valueOfFile(content: string, optional = false) {
  writeFileSync(join(volume, "a.env"), content);
  return valueAt("a.env", optional);
}

const PADDING = "# filler\n".repeat(120_000);

test.each([
  ["KEY='a b'", "a b"],
  ["# KEY='no'\n\n \tKEY='é $HOME \\n # =' # comment\r\nKEY='second'\n", "é $HOME \\n # ="],
  ["OTHER='one\nKEY=no\n'\nKEY='a\r\n\n# b'\n", "a\n\n# b"],
  ["OTHER= anything\nKEY='a'\nbroken", "a"],
  [`KEY='a'\n${PADDING}`, "a"],
])("a value is read: %#", (content, value) => expect(valueOfFile(content)).toBe(value));

test.each(["", "OTHER='a'", "KEY=''", "KEY= 'a'"])("the key is missing from %j", (content) => {
  expect(valueOfFile(content, true)).toBeUndefined();
  expect(() => valueOfFile(content)).toThrow('key "KEY" not found in file "a.env"');
});

test.each([
  ["line 1 is not valid. Write NAME='value'", "KEY=SEKRET"],
  ["line 2 is not valid", "\n'SEKRET'"],
  ["line 1 is not valid", "KEY ='SEKRET'"],
  ["line 1 is not valid", "='SEKRET'"],
  ["the quote on line 1 is never closed", "KEY='SEKRET\n"],
  ["has text after its closing quote", "KEY='a'SEKRET"],
  ["line 1 is too long", `KEY='${"SEKRET".repeat(11_000)}'`],
  ["Keep it to 1 MiB", `${PADDING}KEY='SEKRET'`],
])("an error quotes no content, and is not optional: %s", (error, content) => {
  const failure = waitingReasonFrom(() => valueOfFile(content, true));
  expect(failure).toEqual({ reason: "CreateContainerConfigError", message: expect.stringContaining(error) });
  expect(failure?.message).not.toContain("SEKRET");
});

test("only a regular file inside the volume is read, and nothing is made", () => {
  valueOfFile("KEY='inside'");
  writeFileSync(join(dir, "outside"), "KEY='outside'");
  symlinkSync("a.env", join(volume, "near"));
  symlinkSync("../outside", join(volume, "up"));
  symlinkSync(join(dir, "outside"), join(volume, "absolute"));
  Bun.spawnSync(["mkfifo", join(volume, "pipe")]);
  expect(valueAt("near")).toBe("inside");
  expect(() => valueAt("up")).toThrow("leads outside the volume");
  expect(() => valueAt("absolute")).toThrow("leads outside the volume");
  expect(() => valueAt("pipe")).toThrow("not a regular file");
  expect(() => valueAt("missing/a.env", true)).toThrow("it does not exist");
  expect(readdirSync(volume)).not.toContain("missing");
});
