import { expect, test } from "bun:test";
import { linkSync, mkdirSync, mkdtempSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readFolderUsage } from "../../../core/host/disk-usage";

test("a folder is counted as du counts it", async () => {
  const folder = mkdtempSync(join(tmpdir(), "usage-"));
  try {
    mkdirSync(join(folder, "a/b"), { recursive: true });
    for (let index = 0; index < 100; index++) writeFileSync(join(folder, `a/b/${index}`), "x");
    writeFileSync(Buffer.concat([Buffer.from(`${folder}/`), Buffer.of(0xff)]), Buffer.alloc(50_000, 1));
    writeFileSync(join(folder, "sparse"), "");
    truncateSync(join(folder, "sparse"), 2 ** 30);
    linkSync(join(folder, "a/b/0"), join(folder, "second-name"));
    symlinkSync("/usr", join(folder, "elsewhere"));
    const kibibytes = Number.parseInt(await Bun.$`du -skx ${folder}`.text(), 10);
    expect(await readFolderUsage(folder)).toEqual({ usedBytes: kibibytes * 1024, inodesUsed: 106 });
    expect(await readFolderUsage(join(folder, "elsewhere"))).toBeUndefined();
  } finally {
    await Bun.$`rm -r ${folder}`;
  }
});
