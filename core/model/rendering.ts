/** Rendered says where an object came from that kustomize, Helm or sops has made. */
export interface Rendered {
  /** The declaration's `line` is in this file of the user's. */
  file: string;
  /** These objects led to it, outermost first, such as `Kustomization flux-system/apps` and `HelmRelease shop/db`. */
  by?: string[];
  chart?: RenderedChart;
  /** The values that differed between two renderings. They are used for a plan, and are never stored. */
  generated?: GeneratedValue[];
}

export interface RenderedChart {
  /** This is the release's `namespace/name`. */
  release: string;
  /** This changes with any file that went into the rendering. It is made of the files' times, and not of their content. */
  inputs: string;
}

export type ValuePath = (string | number)[];

export interface GeneratedValue {
  path: ValuePath;
  /** The second rendering had this value there. */
  other: unknown;
}

/** A ConfigMap with this annotation has values that sops decrypted, and is kept off the disk like a Secret. */
export const DECRYPTED_ANNOTATION = "podwright.io/decrypted";

export function isDecrypted(object: { metadata: { annotations?: Record<string, string> } } | undefined): boolean {
  return object?.metadata.annotations?.[DECRYPTED_ANNOTATION] === "true";
}
