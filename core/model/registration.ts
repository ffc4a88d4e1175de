export const CLOUD_PROVIDERS = ["aws", "gce", "azure"] as const;
export type CloudProvider = (typeof CLOUD_PROVIDERS)[number];

export interface CloudOptions {
  provider: CloudProvider;
  /** This URL replaces that of the provider's own metadata service. */
  metadataUrl?: string;
}

/** Placement says where a machine is and of what type, as far as that is known. */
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
  /** The kubeconfig's user must be allowed to list, watch and delete nodes. */
  kubeconfig: string;
  /** This program says whether an instance exists. */
  command: string;
}

/** NodeRegistration is how this node presents itself to a cluster. */
export interface NodeRegistration {
  /** This is false when someone else creates the Node. */
  register: boolean;
  labels: Record<string, string>;
  taints: Taint[];
  /** The operator gave this placement. It wins over what the cloud says. */
  placement: Placement;
  cloud?: CloudOptions;
  reaper?: ReaperOptions;
}
