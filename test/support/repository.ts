import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { importDebianImage, SERVERS } from "../../scripts/lab/debian-image";
import { renderToolsPath } from "../../scripts/lab/render-tools";
import { ROOT } from "../../scripts/tool";
import type { TestNode } from "./node";

/** Gives a node's commands the real kustomize, helm and sops, with a home folder and an age key of their own. */
export function withTools(node: TestNode) {
  const [home, key] = [join(node.dir, "home"), join(node.dir, "home/age.txt")];
  mkdirSync(home);
  const env = Object.assign(node.env, { PATH: renderToolsPath(), HOME: home, SOPS_AGE_KEY_FILE: key });
  const run = (command: string[], cwd = node.dir) => {
    const { success, stdout, stderr } = Bun.spawnSync(command, { env, cwd });
    if (!success) throw new Error(`${command.join(" ")} failed: ${stderr}`);
    return stdout.toString();
  };
  return {
    run,
    /** Writes a file as `node.write` does, encrypted. With `onlyData`, as Flux has it. */
    writeEncrypted(file: string, content: string | object | object[], { onlyData = false } = {}) {
      if (!existsSync(key)) run(["age-keygen", "-o", key]);
      const recipient = run(["age-keygen", "-y", key]).trim();
      const draft = node.write(`../plain/${file.replaceAll("/", "-")}`, content);
      const only = onlyData ? ["--encrypted-regex", "^(data|stringData)$"] : [];
      const text = run(["sops", "--encrypt", "--age", recipient, ...only, draft]);
      node.remove(draft);
      return node.write(file, text);
    },
  };
}

/** Lists the files below a folder that have this text in them, as it is or in base64. */
export function filesWith(text: string, folder: string) {
  const forms = [text, Buffer.from(text).toString("base64")];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => forms.some((form) => readFileSync(path).includes(form)));
}

/** The image of `test/fixtures/homelab` has Debian's nginx and PostgreSQL, and a web app that adds a row for each request. */
export function importHomelabImage(host: string) {
  return importDebianImage(host, { ...SERVERS, reference: "localhost/homelab:1" }, async (root) => {
    cpSync(join(ROOT, "test/fixtures/three-apps/web"), join(root, "usr/local/bin/web"));
    const programs = `/usr/lib/postgresql/${readdirSync(join(root, "usr/lib/postgresql"))[0]}/bin`;
    for (const name of ["psql", "pg_isready"]) symlinkSync(join(programs, name), join(root, "usr/local/bin", name));
  });
}
