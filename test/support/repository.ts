import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { renderToolsPath } from "../../scripts/lab/render-tools";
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
