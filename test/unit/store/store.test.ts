import { Database } from "bun:sqlite";
import { afterEach, describe, expect, test } from "bun:test";
import { mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readManifest } from "../../../core/manifests/read";
import { newRecord } from "../../../core/model/record";
import type { Store } from "../../../core/model/store";
import { databasePath, STORE_FORMAT } from "../../../core/store/database";
import { openDurableStore, readStore } from "../../../core/store/sqlite-store";
import { DAMAGES, runSql } from "../../support/damage";
import { configMap, manifestText, pod, secret } from "../../support/pods";

const folders: string[] = [];
afterEach(() => {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true });
});

const source = { kind: "sync", origin: "/app.yaml" } as const;
const recordOf = (uid: string) => newRecord({ pod: pod(uid, {}, { uid, namespace: "default" }), source }, 0);
const contentsOf = (store: Store) => ({
  identity: store.setting("identity"),
  records: store.records().toSorted((a, b) => a.pod.metadata.uid.localeCompare(b.pod.metadata.uid)),
  manifests: store.manifests(),
  history: [store.apps(), store.revision("shop", 1)],
});

function manifestOf(objects: object[]) {
  const options = { origin: source.origin, namespace: "default", validate: "strict" } as const;
  return { source, declarations: readManifest(Buffer.from(manifestText(objects)), options).declarations, owns: [] };
}

function usedFolder() {
  const dir = mkdtempSync(join(tmpdir(), "store-"));
  folders.push(dir);
  const reasons: unknown[] = [];
  const logger = { debug() {}, info() {}, warn: (_, fields) => void reasons.push(fields?.reason) };
  const open = () => openDurableStore(dir, { clock: { now: () => 0 }, logger });
  const store = open();
  store.putSetting("identity", { nodeName: "node", owner: "node.1" });
  const manifest = manifestOf([pod("a"), secret("keys", { word: "swordfish" })]);
  const app = { name: "shop", revisions: [{ number: 1, at: 0, cause: "sync", images: {} }] };
  store.updateManifests([manifest], [], [{ name: "shop", app, revisions: [[1, [manifest]]] }]);
  for (const uid of ["a", "b", "deleted"]) store.putRecord(recordOf(uid));
  store.deleteRecord("deleted");
  const contents = contentsOf(store);
  store.close();
  const setAside = () => readdirSync(dir).filter((name) => name.includes("damaged") && !name.endsWith("-wal"));
  return { dir, path: databasePath(dir), spare: join(dir, "spare"), open, contents, reasons, setAside };
}

function closing<T>(store: Store, use: (store: Store) => T) {
  try {
    return use(store);
  } finally {
    store.close();
  }
}

describe("a damaged database", () => {
  test.each(Object.keys(DAMAGES))("%s: a reader says so, and the owner sets it aside and rebuilds it", (kind) => {
    const { dir, path, open, contents, reasons, setAside } = usedFolder();
    DAMAGES[kind](path);
    const damaged = readFileSync(path);
    expect(() => closing(readStore(dir), contentsOf)).toThrow(/state\.db is damaged: .*podwright run/);
    expect(closing(open(), contentsOf)).toEqual(contents);
    expect(reasons).toEqual(["StoreDamaged", "StoreRebuilt"]);
    expect(setAside()).toEqual(["state.db.damaged-19700101T000000Z"]);
    expect(readFileSync(join(dir, setAside()[0])).equals(damaged)).toBe(true);
    expect(closing(readStore(dir), contentsOf)).toEqual(contents);
  });

  test("is rebuilt in use too, and never set aside over an earlier one", () => {
    const { path, open, contents, setAside } = usedFolder();
    closing(open(), (store) => {
      for (const _ of [1, 2]) {
        runSql(path, "UPDATE pods SET record = '{'");
        expect(contentsOf(store)).toEqual(contents);
      }
    });
    expect(setAside()).toHaveLength(2);
  });
});

describe("the spare copy", () => {
  test.each([
    ["missing", (path: string) => rmSync(path)],
    ["empty", (path: string) => writeFileSync(path, "")],
  ])("stands in for a database that is %s", (_, lose) => {
    const { dir, path, open, contents, reasons } = usedFolder();
    lose(path);
    expect(closing(readStore(dir), contentsOf)).toEqual(contents);
    expect(closing(open(), contentsOf)).toEqual(contents);
    expect(reasons).toEqual(["StoreRebuilt"]);
  });

  test("catches up with the database at each start", () => {
    const { path, spare, open, contents } = usedFolder();
    runSql(path, "DELETE FROM pods WHERE uid = 'b'");
    for (const name of readdirSync(spare)) if (name.startsWith("manifests")) writeFileSync(join(spare, name), "{");
    open().close();
    rmSync(path);
    expect(closing(open(), contentsOf)).toEqual({ ...contents, records: [recordOf("a")] });
  });

  test("makes up for the writes that it missed, but for no row that has since been deleted", () => {
    const { path, spare, open, contents } = usedFolder();
    closing(open(), (store) => {
      renameSync(spare, `${spare}.away`);
      writeFileSync(spare, "");
      for (const uid of ["c", "d"]) store.putRecord(recordOf(uid));
      store.deleteRecord("d");
      rmSync(spare);
      renameSync(`${spare}.away`, spare);
      store.putSetting("nameSuffix", "");
    });
    rmSync(path);
    expect(closing(open(), contentsOf).records).toEqual([...contents.records, recordOf("c")]);
  });

  test("loses only the rows whose files are damaged too", () => {
    const { path, spare, open, contents } = usedFolder();
    for (const name of readdirSync(spare)) if (name.startsWith("pods")) writeFileSync(join(spare, name), "null");
    rmSync(path);
    expect(closing(open(), contentsOf)).toEqual({ ...contents, records: [] });
  });

  test("holds no Secret's value, and is its owner's alone", () => {
    const { spare } = usedFolder();
    const everything = readdirSync(spare).map((name) => readFileSync(join(spare, name), "utf8"));
    expect(everything.join()).toContain("keys");
    for (const form of ["swordfish", btoa("swordfish")]) expect(everything.join()).not.toContain(form);
    expect(statSync(spare).mode & 0o777).toBe(0o700);
  });
});

test("a newer database is refused untouched, with what its log still holds", () => {
  const { dir, path, open } = usedFolder();
  const newer = new Database(path);
  newer.run(`PRAGMA user_version = ${STORE_FORMAT + 1}`);
  const files = () => [path, `${path}-wal`].map((file) => Bun.hash(readFileSync(file)));
  const before = files();
  for (const use of [open, () => readStore(dir)])
    expect(use).toThrow(`written by a newer podwright (format ${STORE_FORMAT + 1};`);
  expect(files()).toEqual(before);
  newer.close();
});

test("the files keep their size under ordinary use, and grow for more", () => {
  const { path, open } = usedFolder();
  const sizes = () => [path, `${path}-wal`].map((file) => statSync(file).size);
  const before = sizes();
  closing(open(), (store) => {
    for (let failures = 0; failures < 1000; failures++) store.putRecord({ ...recordOf("a"), failures });
    expect(sizes()).toEqual(before);
    const large = manifestOf(["a", "b"].map((name) => configMap(name, { text: "é".repeat(400_000) })));
    store.updateManifests([large], []);
    expect(store.manifests()[0].declarations).toHaveLength(2);
  });
});
