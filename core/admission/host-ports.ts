import { portText } from "../model/service";

interface Port {
  port: number;
  protocol: string;
  address?: string;
}

export function portsClash(a: Port, b: Port): boolean {
  return portText(a) === portText(b) && (a.address === b.address || !a.address || !b.address);
}
