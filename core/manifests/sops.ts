import type { Diagnostics } from "./diagnostics";
import { type MapNode, type Node, nodeAt } from "./yaml/tree";

const CIPHERTEXT = /^ENC\[AES256_GCM,data:[^\s\]]*\]\s*$/;

export function isCiphertext(node: Node | undefined): boolean {
  return node?.kind === "scalar" && CIPHERTEXT.test(node.text);
}

/** Tells whether sops has encrypted all of a document's values, so that not even its kind can be read. */
export function hasEncryptedKind(node: MapNode): boolean {
  return isCiphertext(nodeAt(node, "kind"));
}

/** Tells whether sops has encrypted some of an object's values. A tool may have dropped the `sops` key on the way. */
export function isEncrypted(node: MapNode): boolean {
  const values = ["data", "stringData"].flatMap((key) => {
    const data = nodeAt(node, key);
    return data?.kind === "map" ? [...data.entries.values()] : [];
  });
  return nodeAt(node, "sops")?.kind === "map" || values.some((value) => isCiphertext(value.node));
}

/** This is an error under `--validate=warn` too, because pods would get the ciphertext as their password. */
export function reportEncrypted({ line }: MapNode, diagnostics: Diagnostics): void {
  const message =
    "is encrypted with sops. Name its file in a sync, or decrypt it on the way in: sops --decrypt FILE | podwright sync -";
  diagnostics.error({ line, message });
}
