/** Returns the SHA-256 in hexadecimal. */
export function digest(data: string | Uint8Array): string {
  return new Bun.CryptoHasher("sha256").update(data).digest("hex");
}
