import { afterAll, expect, test } from "bun:test";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { projectOf } from "../../../core/apps/project";

const root = mkdtempSync(join(tmpdir(), "pw-project-"));
afterAll(() => rmSync(root, { recursive: true }));

function write(path: string, text: string) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text);
}
const clone = (folder, url) =>
  write(`${folder}/.git/config`, `[core]\n\tbare = false\n[remote "origin"]\n\turl = ${url}\n`);

test.each([
  ["/srv/shop", "shop"],
  ["/srv/shop/k8s", "shop"],
  ["/srv/Blog Site/deploy/.kubernetes", "blog-site"],
  ["/srv/shop/k8s/overlays/prod", "shop-prod"],
  ["/srv/shop/releases/20240101/manifests", "shop"],
  ["/srv/homelab/apps/wiki", "wiki"],
  ["/etc/podwright/pods", "podwright"],
  ["/srv/app", "app"],
  ["/srv", "default"],
  [homedir(), "default"],
])("the app of %s is %s", (folder, name) => {
  expect(projectOf(folder).name).toBe(name);
});

test("folders with no Latin letter are different apps", () => {
  expect(projectOf("/srv/магазин").name).not.toBe(projectOf("/srv/блог").name);
});

test.each([
  "https://ci:token@example.com/acme/Shop.git",
  "git@example.com:acme/shop.git",
  "ssh://git@example.com:2222/acme/shop/",
  "/var/git/acme/shop/.git",
])("a checkout of %s is one project under any name", (url) => {
  const folder = `build-${Bun.hash(url)}`;
  clone(folder, url);
  expect(projectOf(join(root, folder, "k8s"))).toEqual({
    name: "shop",
    folder: join(root, folder),
    identity: "acme/shop",
  });
  expect(projectOf(join(root, folder, "apps/wiki"))).toMatchObject({ name: "wiki", identity: "acme/shop" });
});

test("a worktree is its repository's project", () => {
  clone("main", "git@example.com:acme/shop.git");
  write("next/.git", `gitdir: ${root}/main/.git/worktrees/next\n`);
  expect(projectOf(join(root, "next")).name).toBe("shop");
});

test("the same sub-folder of two projects has two identities", () => {
  expect(["shop", "blog"].map((name) => projectOf(`/srv/${name}/k8s/db`).identity)).toEqual(["shop", "blog"]);
});
