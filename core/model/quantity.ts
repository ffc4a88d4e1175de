const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const BINARY_SUFFIXES = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** Parses a Kubernetes quantity such as `250m`, `1.5Gi` or `129e6` into base units: cores or bytes. */
export function parseQuantity(quantity: string | number): number | undefined {
  const [, amount, binary, decimal, exponent] = QUANTITY.exec(String(quantity).trim()) ?? [];
  if (amount === undefined) return undefined;
  // Scaling in text rounds once, so that 700m is exactly the number 0.7.
  const value = binary
    ? Number(amount) * 1024 ** (BINARY_SUFFIXES.indexOf(binary) + 1)
    : Number(`${amount}e${decimal ? DECIMAL_EXPONENTS[decimal] : (exponent ?? 0)}`);
  return Number.isFinite(value) ? value : undefined;
}

/** Returns an exact quantity with the largest binary suffix that divides it: `64Mi`, `1500`. */
export function formatBytes(bytes: number): string {
  const whole = Math.ceil(bytes);
  const power = whole === 0 ? 0 : BINARY_SUFFIXES.findLastIndex((_, index) => whole % 1024 ** (index + 1) === 0) + 1;
  return `${whole / 1024 ** power}${BINARY_SUFFIXES[power - 1] ?? ""}`;
}
