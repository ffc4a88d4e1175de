import { Failure } from "../lib/errors";
import type { KeyPair, Named } from "../lib/pem";

export interface Credential {
  token?: string;
  keyPair?: KeyPair;
}

export interface Credentials {
  current(): Credential | Promise<Credential>;
  /** `refused` is called when the API server answers 401 to a credential. */
  refused?(credential: Credential): void;
}

export function bearerToken({ name, text }: Named): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return token;
  throw new Failure("usage", `${name} must hold one token, in printable ASCII with no spaces`);
}
