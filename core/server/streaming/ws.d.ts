// Bun has this module built in, and has no types for it. These are the parts in use.
declare module "ws" {
  import { EventEmitter } from "node:events";
  import type { IncomingMessage } from "node:http";
  import type { Duplex } from "node:stream";
  import type { SecureContextOptions } from "node:tls";

  export type ClientOptions = SecureContextOptions;

  export class WebSocket extends EventEmitter {
    constructor(url: string, protocols: string[], options: ClientOptions);
    readonly protocol: string;
    readonly bufferedAmount: number;
    send(message: string | Buffer, sent?: (error?: Error) => void): void;
    ping(): void;
    pause(): void;
    resume(): void;
    close(code?: number): void;
    terminate(): void;
  }

  export class WebSocketServer {
    constructor(options: { noServer: true; clientTracking: false; maxPayload: number; handleProtocols(): string });
    handleUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer, opened: (socket: WebSocket) => void): void;
  }
}
