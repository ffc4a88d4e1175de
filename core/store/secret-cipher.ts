import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { codeOf } from "../lib/errors";
import type { ConfigMap, Secret } from "../model/manifest";
import { isDecrypted } from "../model/rendering";
import type { StoredManifest } from "../model/store";

const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const KEY_NAME_DIGITS = 8;

type Declaring = Pick<StoredManifest, "declarations">;
type Sealed = (Secret | ConfigMap) & { sealed?: string };

// `node:crypto` is loaded on first use, because most nodes have no Secret and the module costs memory.
const crypto = (): typeof import("node:crypto") => require("node:crypto");

/**
 * Keeps Secrets' values out of the database. A container may restart long after its manifest was synced, so the values
 * must be kept; they are encrypted under a key in a file of its own.
 */
export class SecretCipher {
  #key: Buffer | undefined;

  constructor(private readonly keyPath: string) {}

  sealManifest<T extends Declaring>(manifest: T): T {
    return mapSecrets(manifest, ({ data = {}, ...rest }): Sealed => {
      if (rest.kind === "Secret") return { ...rest, sealed: this.seal(data) };
      const { binaryData, ...configMap } = rest;
      return { ...configMap, sealed: this.seal({ data, binaryData }) };
    });
  }

  /** A Secret that cannot be decrypted is left out, and pods report it missing until its manifest is read again. */
  unsealManifest<T extends Declaring>(manifest: T): T {
    return mapSecrets(manifest, ({ sealed = "", ...rest }) => {
      const content = this.unseal(sealed) as Record<string, string> | undefined;
      return content && (rest.kind === "Secret" ? { ...rest, data: content } : { ...rest, ...content });
    });
  }

  seal(value: unknown): string {
    const nonce = crypto().randomBytes(NONCE_BYTES);
    const cipher = crypto().createCipheriv(CIPHER, this.#readKey() ?? this.#makeKey(), nonce);
    const text = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), text]).toString("base64");
  }

  /** Returns undefined when the key is gone, or is not the one that sealed the text. */
  unseal(sealed: string): unknown {
    const key = this.#readKey();
    if (!key) return undefined;
    try {
      const bytes = Buffer.from(sealed, "base64");
      const decipher = crypto().createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
      return JSON.parse(text.toString());
    } catch {
      return undefined;
    }
  }

  /** Returns a keyed digest. The part before the dot tells which key it was made with. */
  digest(text: string): string | undefined {
    const key = this.#readKey();
    if (!key) return undefined;
    const sign = (data: string): string => new Bun.CryptoHasher("sha256", key).update(data).digest("hex");
    return `${sign("key").slice(0, KEY_NAME_DIGITS)}.${sign(`digest ${text}`)}`;
  }

  #readKey(): Buffer | undefined {
    try {
      this.#key ??= readFileSync(this.keyPath);
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
    return this.#key?.length === KEY_BYTES ? this.#key : undefined;
  }

  #makeKey(): Buffer {
    const key = crypto().randomBytes(KEY_BYTES);
    writeFileSync(`${this.keyPath}.new`, key, { mode: 0o600, flush: true });
    renameSync(`${this.keyPath}.new`, this.keyPath);
    this.#key = key;
    return key;
  }
}

/** A ConfigMap that sops has decrypted counts as a Secret. */
function mapSecrets<T extends Declaring>(manifest: T, change: (secret: Sealed) => Sealed | undefined): T {
  const declarations = manifest.declarations.map((declaration) => {
    const { object } = declaration;
    const isSecret = object?.kind === "Secret" || (object?.kind === "ConfigMap" && isDecrypted(object));
    return isSecret ? { ...declaration, object: change(object) } : declaration;
  });
  return { ...manifest, declarations };
}
