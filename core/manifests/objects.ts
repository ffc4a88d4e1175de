import { closest, type Diagnostics, quoted } from "./diagnostics";
import { Field } from "./field";
import { isKind, isTolerantKind, KINDS, type Kind, kindNamed, readsVersion } from "./kinds";
import { meantRenderedKind, type Skipped, whySkipped } from "./other-kinds";
import { BUILT_IN_KINDS } from "./schema";
import { hasEncryptedKind, isEncrypted, reportEncrypted } from "./sops";
import { checkKeys, type Validation } from "./structure";
import { describe } from "./values";
import { type MapNode, type Node, textAt } from "./yaml/tree";

export interface WrittenObject {
  kind: Kind;
  node: MapNode;
}

interface TypeMeta {
  apiVersion?: string;
  kind?: string;
}

const KIND_NAME = /^[A-Za-z][A-Za-z0-9-]*$/;
const LIST_KEYS = ["apiVersion", "kind", "metadata", "items"];

/** The objects of a document that podwright acts on. The items of a PodList and its like imply their kind. */
export function* objectsIn(
  node: Node,
  diagnostics: Diagnostics,
  options: { validate: Validation; namespace: string },
  implied: TypeMeta = {},
): Generator<WrittenObject> {
  const root = Field.root(node, diagnostics);
  if (node.kind !== "map") {
    const advice =
      node.kind === "list" ? "Put --- between objects, or use kind: List" : "Begin with apiVersion and kind";
    return root.error(`is ${describe(node)}, not a Kubernetes object. ${advice}`);
  }
  const kind = textAt(node, "kind") ?? implied.kind;
  // An operator's own kind may be encrypted on purpose, and is skipped like any other.
  const isRead = kind !== undefined && ((isKind(kind) && !isTolerantKind(kind)) || kind.endsWith("List"));
  if (hasEncryptedKind(node) || (isRead && isEncrypted(node))) return reportEncrypted(node, diagnostics);
  const apiVersion = textAt(node, "apiVersion") ?? implied.apiVersion;
  if (!kind) return reportMissing(node, root, "kind", "Pod");
  if (!apiVersion) return reportMissing(node, root, "apiVersion", isKind(kind) ? KINDS[kind].apiVersion : "v1");

  const itemKind = kind.replace(/List$/, "");
  if (itemKind !== kind && (itemKind === "" || isKind(itemKind) || node.entries.has("items"))) {
    checkKeys(node, LIST_KEYS, root, { kind: "List", validate: options.validate });
    const items = node.entries.get("items")?.node;
    // A List that was cut off before its items must not read as "run nothing".
    if (items?.kind !== "list") return root.child("items").error("must be a list. For no objects, write items: []");
    for (const item of items.items)
      yield* objectsIn(item, diagnostics, options, itemKind ? { apiVersion, kind: itemKind } : {});
    return;
  }
  if (isKind(kind) && readsVersion(kind, apiVersion)) {
    if (!isEncrypted(node)) return yield { kind, node };
    return root.child("kind").skip(`${quoted(kind)} is skipped: it is encrypted with sops. Decrypt it on the way in`);
  }
  if (node.replaced.some(({ key, by }) => key === "kind" && by === "repeat")) {
    return root.child("kind").error("is repeated. Put a line of --- between objects");
  }
  reportOtherKind(root, apiVersion, kind, () => whySkipped(node, apiVersion, kind, options.namespace));
}

function reportMissing(node: MapNode, root: Field, key: string, example: string): void {
  const near = node.entries.keys().find((written) => closest(written, [key]) !== undefined);
  if (near !== undefined && near !== key) root.child(near).error(`is not a field. Did you mean "${key}"?`);
  else root.child(key).error(`is required. Add a line such as "${key}: ${example}"`);
}

/** inOtherCase finds the kind that `ingress` means. A looser match would take TCPRoute for a slip. */
function inOtherCase(written: string, apiVersion: string): Kind | undefined {
  const kind = kindNamed(written);
  return kind && readsVersion(kind, apiVersion) ? kind : undefined;
}

/** Skipping a misspelt kind would remove its pods, so only what is plainly something else is skipped. */
function reportOtherKind(root: Field, apiVersion: string, kind: string, why: () => Skipped): void {
  const group = apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
  // Custom resources have a dot in their group, and may reuse a name, as Knative's Service does.
  const custom = group.includes(".");
  if (isKind(kind) && !isTolerantKind(kind) && (!custom || group.endsWith(".k8s.io"))) {
    root.child("apiVersion").error(`${quoted(apiVersion)} has no ${kind}. Use "${KINDS[kind].apiVersion}"`);
    return;
  }
  const known = custom || isKind(kind) || BUILT_IN_KINDS.includes(kind);
  const plain = kind.normalize("NFKC");
  const near = known
    ? (inOtherCase(plain, apiVersion) ?? meantRenderedKind(group, kind))
    : closest(plain, [...Object.keys(KINDS), "List"]);
  if (near) root.child("kind").error(`${quoted(kind)} is not a kind. Did you mean "${near}"?`);
  else if (!KIND_NAME.test(kind)) root.child("kind").error(`${quoted(kind)} is not a kind. Use one such as "Pod"`);
  else {
    const { reason, obstacle }: Skipped = isTolerantKind(kind)
      ? { reason: `podwright reads that of "${KINDS[kind].apiVersion}"` }
      : why();
    root.child("kind").skip(`${quoted(kind)} of ${quoted(apiVersion)} is skipped: ${reason}`, obstacle);
  }
}
