import { parseAllDocuments } from "yaml";
import { messageOf } from "../lib/errors";
import type { Manifest, NodeObject } from "../model/manifest";
import { uidOf } from "./identity";

export interface ReadOptions {
  origin: string;
  /** For objects that name none. */
  namespace: string;
  validate: "strict" | "warn";
}

export function readManifest(bytes: Uint8Array, { origin, namespace }: ReadOptions): Manifest {
  const manifest: Manifest = { declarations: [], notes: [], errors: [] };
  try {
    for (const document of parseAllDocuments(new TextDecoder().decode(bytes), { version: "1.1" })) {
      if (document.errors[0]) throw document.errors[0];
      const written = document.toJS();
      if (!written) continue;
      const { status: _status, ...object } = written;
      object.metadata = { namespace, ...object.metadata };
      if (object.kind === "Pod") object.metadata.uid = uidOf(object);
      const { name, namespace: own } = object.metadata;
      manifest.declarations.push({ kind: object.kind, name, namespace: own, line: 1, objects: [object as NodeObject] });
    }
    if (manifest.declarations.length === 0) throw new Error("is empty");
    return manifest;
  } catch (error) {
    return { declarations: [], notes: [], errors: [{ origin, message: messageOf(error) }] };
  }
}
