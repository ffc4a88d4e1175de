import { afterEach, beforeEach, expect, test } from "bun:test";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Header } from "tar";
import { parseCopy } from "../../../cli/cp/arguments";
import { place } from "../../../cli/cp/placement";
import { unpackFile, unpackFolder } from "../../../cli/cp/unpack";
import { ownerOf } from "../../../core/docker/containers/files";

let dir: string;
beforeEach(() => {
  dir = realpathSync(mkdtempSync(join(tmpdir(), "pw-cp-")));
  mkdirSync(join(dir, "outside"));
  writeFileSync(join(dir, "outside/kept"), "mine");
});
afterEach(() => rmSync(dir, { recursive: true }));

/** Written header by header, as the library would tidy the paths. */
function bytesOf(entries) {
  const blocks = entries.flatMap(({ text = "", ...fields }) => {
    const header = Buffer.alloc(512);
    new Header({ type: "File", mode: 0o644, size: text.length, mtime: new Date(0), ...fields }).encode(header);
    return [header, Buffer.from(text.padEnd(Math.ceil(text.length / 512) * 512, "\0"))];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}
async function* streamOf(bytes) {
  yield bytes;
}
const link = (path, linkpath) => ({ type: "SymbolicLink", path, linkpath });
const TOP = { type: "Directory", path: "d/", mode: 0o755 };

async function unpack(...entries) {
  const skipped = [];
  await unpackFolder(streamOf(bytesOf([TOP, ...entries])), join(dir, "target"), (message) => skipped.push(message));
  return skipped;
}

test.each([
  ["..", () => [{ path: "d/../outside/kept", text: "theirs" }]],
  ["an absolute path", () => [{ path: `d/${dir}/outside/kept`, text: "theirs" }]],
  ["a file below a link", () => [link("d/l", `${dir}/outside`), { path: "d/l/kept", text: "theirs" }]],
  ["a file in a link's place", () => [link("d/l", `${dir}/outside/kept`), { path: "d/l", text: "theirs" }]],
  ["a link below a link", () => [link("d/l", `${dir}/outside`), link("d/l/kept", "/"), link("d/l/new", "/")]],
  ["a link with ..", () => [link("d/../outside/kept", "/"), link("d", "/")]],
  [
    "a hard link",
    () => [
      { type: "Link", path: "d/h", linkpath: "d/../outside/kept" },
      { path: "d/h", text: "theirs" },
    ],
  ],
])("an archive cannot leave the target by %s, nor when it is unpacked twice", async (_, entries) => {
  await unpack(...entries());
  await unpack(...entries());
  expect(readdirSync(dir).sort()).toEqual(["outside", "target"]);
  expect(readdirSync(join(dir, "outside"))).toEqual(["kept"]);
  expect(readFileSync(join(dir, "outside/kept"), "utf8")).toBe("mine");
});

test("links stay as they are written, and neither setuid nor a device is made", async () => {
  const device = { type: "CharacterDevice", path: "d/null" };
  const skipped = await unpack(
    { path: "d/a", mode: 0o4755 },
    link("d/b", "a"),
    link("d/c", "b"),
    link("d/e", "/etc"),
    device,
  );
  expect(skipped).toEqual([expect.stringContaining("null")]);
  expect(["b", "c", "e"].map((name) => readlinkSync(join(dir, "target", name)))).toEqual(["a", "b", "/etc"]);
  expect(statSync(join(dir, "target/a")).mode & 0o4100).toBe(0o100);
});

test("a link that an earlier copy left is not written through", async () => {
  symlinkSync(join(dir, "outside"), join(dir, "target"));
  await expect(unpack({ path: "d/kept", text: "theirs" })).rejects.toThrow("is a link");
  await expect(unpackFile(streamOf(bytesOf([{ path: "f" }])), join(dir, "target"))).rejects.toThrow("is a link");
});

test("an archive that breaks off fails, and an earlier copy of a file stays whole", async () => {
  const file = { path: "d/f", text: "x".repeat(4000) };
  await expect(unpackFile(streamOf(bytesOf([file]).subarray(0, 2000)), join(dir, "outside/kept"))).rejects.toThrow();
  expect(readdirSync(join(dir, "outside"))).toEqual(["kept"]);
  expect(readFileSync(join(dir, "outside/kept"), "utf8")).toBe("mine");
  await expect(
    unpackFolder(streamOf(bytesOf([TOP, file]).subarray(0, 2000)), join(dir, "target"), () => {}),
  ).rejects.toThrow();
});

test.each([
  ["web:/a b", { direction: "from-pod", pod: "web", remote: "/a", local: "b" }],
  ["./a:b web:", { direction: "to-pod", pod: "web", remote: ".", local: "./a:b" }],
  ["prod/web:a:b -", { direction: "from-pod", namespace: "prod", pod: "web", remote: "a:b", local: "-" }],
  ["/a deploy/web:/b", { direction: "to-pod", pod: "deploy/web", remote: "/b", local: "/a" }],
])("cp %s", (line, copy) => expect(parseCopy(line.split(" "))).toEqual(copy));

test.each(["a b", "a:x b:y", "web: b", "web:/a", "a b web:/"])("cp %s is bad usage", (line) =>
  expect(() => parseCopy(line.split(" "))).toThrow(expect.objectContaining({ kind: "usage" })),
);

test.each([
  ["/file", "/folder", "/folder/file"],
  ["/file", "/new", "/new"],
  ["/folder/", "/folder", "/folder/folder"],
  ["/folder/.", "/folder", "/folder"],
  ["/folder", "/new/", "/new"],
  ["/file", "/new/", "/new/: no such folder"],
  ["/file", "/new/file", "/new: no such folder"],
  ["/folder", "/file", "/folder is a folder, and /file is a file"],
  ["/new", "/folder", "/new: no such file or folder"],
])("%s copied to %s: %s", async (from, to, outcome) => {
  const kinds = { "/": "folder", "/folder": "folder", "/file": "file" };
  const stat = async (typed) => {
    const path = join(typed, ".");
    return { path, kind: kinds[path] ?? "absent" };
  };
  const placed = place({ path: from, prefix: "", stat }, { path: to, prefix: "", stat });
  expect(
    await placed.then(
      ({ target }) => target,
      ({ message }) => message,
    ),
  ).toBe(outcome);
});

test.each([
  ["app", [101, 102]],
  ["101", [101, 102]],
  ["app:staff", [101, 50]],
  ["7:8", [7, 8]],
  ["7", [7, 0]],
])("files for the user %s belong to %p", (user, [uid, gid]) =>
  expect(ownerOf(user, "root:x:0:0::/:/bin/sh\napp:x:101:102::/:\n", "staff:x:50:\n")).toEqual({ uid, gid }),
);
