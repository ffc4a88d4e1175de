import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../core/lib/digest";

/** Writes what `docker context create` and `docker context use` do. */
export function writeContext(configFolder: string, name: string, host: string, pems: Record<string, string> = {}) {
  const write = (folder: string, file: string, text: string) => {
    mkdirSync(join(configFolder, folder), { recursive: true });
    writeFileSync(join(configFolder, folder, file), text);
  };
  const meta = { Name: name, Metadata: {}, Endpoints: { docker: { Host: host, SkipTLSVerify: false } } };
  write(`contexts/meta/${digest(name)}`, "meta.json", JSON.stringify(meta));
  for (const [kind, pem] of Object.entries(pems)) write(`contexts/tls/${digest(name)}/docker`, `${kind}.pem`, pem);
  write(".", "config.json", JSON.stringify({ auths: {}, currentContext: name }));
}
