import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const EXEC_V1 = "client.authentication.k8s.io/v1";

export function base64(text: string) {
  return Buffer.from(text).toString("base64");
}

/** A temporary folder for a kubeconfig and the files that it names. */
export function kubeconfigFolder() {
  const path = mkdtempSync(join(tmpdir(), "pw-"));
  const write = (name: string, content: string) => {
    writeFileSync(join(path, name), content, { mode: 0o700 });
    return join(path, name);
  };
  return {
    path,
    write,
    config(cluster: object, user: object, more: object = {}) {
      const contexts = [{ name: "x", context: { cluster: "c", user: "u" } }];
      const entries = { contexts, clusters: [{ name: "c", cluster }], users: [{ name: "u", user }] };
      return write("config", JSON.stringify({ "current-context": "x", ...entries, ...more }));
    },
    /** The user entry of an exec plugin that runs this script in the folder. */
    plugin(script: string, more: object = {}) {
      write("plugin", `#!/bin/sh\ncd "$(dirname "$0")"\n${script}\n`);
      return { exec: { apiVersion: EXEC_V1, command: "./plugin", interactiveMode: "Never", ...more } };
    },
    /** For a plugin that runs `cat answer`. */
    answer: (status: object) =>
      write("answer", JSON.stringify({ apiVersion: EXEC_V1, kind: "ExecCredential", status })),
    [Symbol.dispose]: () => rmSync(path, { recursive: true }),
  };
}
