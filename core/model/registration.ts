export const CLOUD_PROVIDERS = ["aws", "gce", "azure"] as const;
export type CloudProvider = (typeof CLOUD_PROVIDERS)[number];

export interface CloudOptions {
  provider: CloudProvider;
  /** In place of the provider's own metadata service. */
  metadataUrl?: string;
}

/** Where a machine is and what it is, as far as known. */
export interface Placement {
  providerID?: string;
  zone?: string;
  region?: string;
  instanceType?: string;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface ReaperOptions {
  /** Of an identity that may list, watch and delete nodes. */
  kubeconfig: string;
  /** The program that says whether an instance exists. */
  command: string;
}

/** How this node presents itself to a cluster. */
export interface NodeRegistration {
  /** False: someone else creates the Node. */
  register: boolean;
  labels: Record<string, string>;
  taints: Taint[];
  /** Given by hand. It wins over what the cloud says. */
  placement: Placement;
  cloud?: CloudOptions;
  reaper?: ReaperOptions;
}
