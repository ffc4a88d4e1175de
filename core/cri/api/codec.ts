import protobuf from "protobufjs/light";
import { CALLS, type Calls } from "./messages.generated";
import messages from "./wire.generated.json";

/** A request may leave out any field, which then has its zero value. */
export type Draft<T> = T extends Uint8Array | string | number | boolean | null
  ? T
  : T extends (infer Item)[]
    ? Draft<Item>[]
    : { [Field in keyof T]?: Draft<T[Field]> };

export type CallName = keyof Calls;
export type RequestOf<Name extends CallName> = Draft<Calls[Name][0]>;
export type ReplyOf<Name extends CallName> = Calls[Name][1];

// 64-bit integers are read as numbers. Times in nanoseconds then lose only what is below a microsecond.
Object.assign(protobuf.util, { Long: undefined });
protobuf.configure();

const root = protobuf.Root.fromJSON({ nested: messages });

export function encodeRequest<Name extends CallName>(name: Name, request: RequestOf<Name>): Uint8Array {
  return root
    .lookupType(CALLS[name][1])
    .encode(request as object)
    .finish();
}

export function decodeReply<Name extends CallName>(name: Name, bytes: Uint8Array): ReplyOf<Name> {
  return root.lookupType(CALLS[name][2]).decode(bytes) as object as ReplyOf<Name>;
}
