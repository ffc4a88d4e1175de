import { type ReadOptions, readManifest } from "../manifests/read";
import type { Node } from "../manifests/yaml/tree";
import type { Declaration, Diagnostic, Manifest } from "../model/manifest";
import type { Rendered } from "../model/rendering";
import { protectDecrypted } from "./decrypted";
import { documentsIn, isForRendering } from "./documents";
import type { Output } from "./places";
import type { Workspace } from "./workspace";

/** readOutput reads what a tool has printed as any other manifest, and points each message at the user's own file. */
export function readOutput(
  work: Workspace,
  output: Output,
  options: Omit<ReadOptions, "origin">,
  rendered: Omit<Rendered, "file">,
): Manifest {
  // A chart may have no object, and a kustomization may list a file that is all comments.
  if (output.documents.length === 0 && documentsIn(output.bytes)) return { declarations: [], notes: [], errors: [] };
  const select = (documents: Node[]): Node[] =>
    documents
      .filter((node) => rendered.chart || !isForRendering(node))
      .flatMap((node) => [...protectDecrypted(node, work.decrypted), node]);
  const manifest = readManifest(output.bytes, { ...options, origin: output.placeOf(undefined).origin, select });

  const placed = (diagnostic: Diagnostic): Diagnostic => ({
    ...diagnostic,
    line: undefined,
    ...output.placeOf(diagnostic.line),
    message: work.mask(diagnostic.message),
  });
  const declared = (declaration: Declaration): Declaration => {
    const { origin: file, line = 1 } = output.placeOf(declaration.line);
    const { refusal, peerLines } = declaration;
    const peers = Object.entries(peerLines ?? {}).map(([path, at]) => [path, output.placeOf(at).line ?? line]);
    return {
      ...declaration,
      line,
      rendered: { ...rendered, file },
      ...(refusal && { refusal: placed(refusal) }),
      ...(peerLines && { peerLines: Object.fromEntries(peers) }),
    };
  };
  return {
    declarations: manifest.declarations.map(declared),
    notes: manifest.notes.map(placed),
    errors: manifest.errors.map(placed),
    skipped: manifest.skipped?.map(placed),
    skippedHooks: manifest.skippedHooks,
  };
}
