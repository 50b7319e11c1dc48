import { forward, validateForward } from './forward.ts';
import type { TunnelKind } from './kind.ts';

// eslint-disable-next-line @typescript-eslint/no-unused-vars -- Only SSH reaches a Unix socket.
const { socket_path, ...shared } = forward.attributes;

type Redescribed = {
  readonly [Name in keyof typeof shared]: Omit<(typeof shared)[Name], 'description'> & {
    readonly description: string;
  };
};

/** A type of tunnel that forwards through a cloud's own service, with no sshd. `hostname` describes that attribute. */
export function cloudForward(about: {
  readonly lastLeg: string;
  readonly description: string;
  readonly hostname: string;
}): TunnelKind<Redescribed> {
  return {
    description: about.description,
    lastLeg: about.lastLeg,
    attributes: {
      ...shared,
      hostname: { ...shared.hostname, description: about.hostname },
      tls_server_name: {
        ...shared.tls_server_name,
        description: "The name that the target's certificate carries.",
      },
    },
    validate: (config, call) =>
      validateForward({ ...config, socket_path: null }, call, 'Give `hostname` and `port`, or `url`.'),
    request: (values) => forward.request({ ...values, socket_path: null }),
    outputs: (config, port) => forward.outputs({ ...config, socket_path: null }, port),
  };
}
