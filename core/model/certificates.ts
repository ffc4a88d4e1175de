/** An OrderState tells of the front door's tries to get one name's certificate from an authority. */
export interface OrderState {
  /** This is the UID of the proxy's pod that made the latest try. */
  proxy: string;
  /** It is set while that try has no result. */
  placedAt?: number;
  /** The proxy has begun that try. */
  isBegun?: true;
  failures: number;
  failedAt?: number;
  reason?: string;
}

/** CertificatesState is what the store keeps for the front door. ACME's keys and certificates are in the proxy's claim. */
export interface CertificatesState {
  /** These apps supply each name's certificate. They keep the name when another app asks for it too. */
  holders: Record<string, string[]>;
  /** The key is a resolver and a name, with a space between them. */
  orders: Record<string, OrderState>;
  /** The key pairs that podwright has signed itself are sealed together. */
  signed?: string;
}
