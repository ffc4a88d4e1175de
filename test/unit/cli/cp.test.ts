import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import {
  chmodSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Header } from "tar";
import { parseCopy } from "../../../cli/cp/arguments";
import { place } from "../../../cli/cp/placement";
import { unpackFile, unpackFolder } from "../../../cli/cp/unpack";
import { checked } from "../../../core/archive/archive";
import { pack } from "../../../core/archive/pack";
import { ownerOf } from "../../../core/engine/users";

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
  for (let at = 0; at < bytes.length; at += 700) yield bytes.subarray(at, at + 700);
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

test("nothing takes the place of something of another kind, or of another entry", async () => {
  const at = (name) => join(dir, "target", name);
  await unpack({ path: "d/a", text: "mine" }, { path: "d/b", text: "mine" }, link("d/c", "a"), {
    ...TOP,
    path: "d/e/",
  });
  const others = [{ ...TOP, path: "d/a/" }, link("d/b", "x"), { path: "d/c" }, { path: "d/e" }];
  const skipped = await unpack(...others, { path: "d/f", text: "first" }, { path: "d/f", text: "second" });
  expect(skipped.map((message) => message.replace(`${at("")}/`, ""))).toEqual([
    "d/a/: a is a file, which a folder does not replace",
    "d/b: b is a file, which a link does not replace",
    "d/c: c is a link, which a file does not replace",
    "d/e: e is a folder, which a file does not replace",
    "d/f: another entry of this copy has taken its place",
  ]);
  expect(["a", "b", "c", "f"].map((name) => readFileSync(at(name), "utf8"))).toEqual(["mine", "mine", "mine", "first"]);
});

describe("a folder with odd names, links and modes", () => {
  const tar = (...args) => Bun.spawnSync(["tar", ...args], { cwd: dir });
  const listing = (folder) => tar("-c", "--sort=name", "--format=gnu", "-C", folder, ".").stdout.toString("latin1");
  const packed = () => pack(join(dir, "d"), "d", { uid: process.getuid(), gid: process.getgid() }, expect.unreachable);
  beforeEach(() => {
    const at = (name) => Buffer.from(join(dir, "d", name), "latin1");
    const deep = "s".repeat(80);
    for (const name of ["", deep, "shared", "closed"]) mkdirSync(at(name));
    const names = [
      "caf\xe9",
      "caf\xe8",
      "notes",
      "x:notes",
      "a\\b",
      "@a",
      "a\nb",
      `${deep}/${deep}`,
      "\xff".repeat(200),
    ];
    for (const name of [...names, "closed/in"]) writeFileSync(at(name), name.repeat(9));
    symlinkSync(Buffer.from("\xff".repeat(200), "latin1"), at("link"));
    linkSync(at("caf\xe9"), at("hard"));
    for (const [name, mode] of Object.entries({ shared: 0o1777, closed: 0o555, notes: 0o666 }))
      chmodSync(at(name), mode);
  });
  afterEach(() => Bun.spawnSync(["chmod", "-R", "u+w", dir]));
  /** A link's own time is not kept. */
  const expectCopyAt = (folder) => {
    Bun.spawnSync(["touch", "-h", "-d", "@0", "d/link", `${folder}/link`], { cwd: dir });
    expect(listing(folder)).toBe(listing("d"));
    expect(listing(folder)).toContain("./caf\xe8\0");
  };

  test.each(["gnu", "pax"])("arrives as it is from tar's %s format", async (format) => {
    await unpackFolder(streamOf(tar("-c", `--format=${format}`, "d").stdout), join(dir, "copy"), expect.unreachable);
    expectCopyAt("copy");
  });

  test("is packed so that tar gets it back", async () => {
    writeFileSync(join(dir, "d.tar"), Buffer.concat(await Array.fromAsync(packed())));
    expect(tar("-xpf", "d.tar", "-C", "outside").exitCode).toBe(0);
    expectCopyAt("outside/d");
  });

  test("is passed on whole or compressed, and fails wherever it is cut", async () => {
    const whole = Buffer.concat(await Array.fromAsync(packed()));
    const passed = async (bytes) => Buffer.concat(await Array.fromAsync(checked(streamOf(bytes))));
    for (const bytes of [whole, Bun.gzipSync(whole)]) expect((await passed(bytes)).equals(bytes)).toBe(true);
    for (let end = 0; end <= whole.length - 1024; end += 256)
      await expect(passed(whole.subarray(0, end))).rejects.toThrow("breaks off");
    await expect(passed(Buffer.concat([whole, whole]))).rejects.toThrow("more data after its end");
    await expect(passed(Buffer.alloc(2048, "text"))).rejects.toThrow("no tar archive");
  });
});

test("a file whose short name ends in a slash is still a file", async () => {
  await unpack({ type: "ExtendedHeader", path: "pax", text: "12 path=d/f\n" }, { path: "d/", text: "kept" });
  expect(readFileSync(join(dir, "target/f"), "utf8")).toBe("kept");
});

test("a single file arrives whole from many chunks", async () => {
  await unpackFile(streamOf(bytesOf([{ path: "f", text: "x".repeat(4000) }])), join(dir, "f"));
  expect(readFileSync(join(dir, "f"), "utf8")).toBe("x".repeat(4000));
});

test("a local file that shrinks while it is packed ends the copy", async () => {
  const archive = pack(join(dir, "outside/kept"), "kept", { uid: 0, gid: 0 }, expect.unreachable);
  await archive.next();
  truncateSync(join(dir, "outside/kept"));
  await expect(archive.next()).rejects.toThrow("kept: it shrank");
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
