import type { ImagesByName } from "../model/exact-image";
import { formatDiagnostic, type ObjectRef, type Source } from "../model/manifest";
import { isWorkload, type Workload } from "../model/workload";
import type { Entry } from "../sources/entry";

/** Declared is a workload or a Pod of the catalog, with the pods that its manifest stands for. */
export interface Declared extends ObjectRef, Required<Pick<Entry, "key" | "pods" | "template" | "podPrefix">> {
  /** This is absent for a Pod. */
  workload?: Workload;
  source: Source;
  unsupported?: string;
  app?: string;
  pinnedImages?: ImagesByName;
}

export function declaredOf({
  key,
  object,
  pods,
  template,
  podPrefix,
  source,
  declaration,
}: Entry): Declared | undefined {
  const { kind, namespace, name, refusal, app, pinnedImages } = declaration;
  const workload = isWorkload(object) ? object : undefined;
  const unsupported = refusal && formatDiagnostic(refusal);
  return (
    template && {
      key,
      kind,
      namespace,
      name,
      workload,
      pods,
      template,
      podPrefix: podPrefix ?? name,
      source,
      app,
      pinnedImages,
      unsupported,
    }
  );
}
