import type { TolerantObject } from "./route-objects";

export type Issuer = TolerantObject<"Issuer", unknown>;
/** It is in no namespace, so its `namespace` is empty. */
export type ClusterIssuer = TolerantObject<"ClusterIssuer", unknown>;
export type Certificate = TolerantObject<"Certificate", unknown>;

export type CertManagerObject = Issuer | ClusterIssuer | Certificate;
