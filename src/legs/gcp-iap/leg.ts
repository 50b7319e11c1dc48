import type { Attempt } from '../../dial/attempt.ts';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { FarEnd } from '../../dial/link.ts';
import { type Address, formatTarget, type Target } from '../../model/address.ts';
import { JumphostError } from '../../model/problem.ts';
import { portOnMachine } from '../cloud/one-machine.ts';
import { GoogleApi } from './api.ts';
import { describeInstance, identifyHost } from './instance.ts';
import { OsLogin } from './os-login.ts';
import { openStream } from './relay.ts';
import { BLOCK, type IapSpec, type InstancePlace } from './spec.ts';
import type { IapStream } from './stream.ts';

/** Each connection is a WebSocket of its own, so establishing only finds the credentials, and what SSH needs. */
export function iapLeg(spec: IapSpec, context: LegContext): Leg {
  let kept: GoogleApi | undefined;
  let osLogin: OsLogin | undefined;
  const findFarEnd = async (api: GoogleApi, place: InstancePlace, attempt: Attempt): Promise<FarEnd> => {
    const instance = await describeInstance(api, place, attempt);
    const host = await identifyHost(api, place, instance, attempt);
    if (!spec.osLogin) return host;
    const login = await (osLogin ??= new OsLogin(api, place)).login(instance, attempt);
    attempt.passed('login', `OS Login gave the user ${login.username ?? ''}`);
    return { ...host, ...login };
  };
  return {
    async establish(below, attempt) {
      const api = (kept ??= new GoogleApi(spec, below, context));
      const { origin, expiration } = await api.credentials.get(attempt);
      attempt.passed('login', `credentials from ${origin}`);
      const { place, isCarrier } = spec;
      const streams = new Set<IapStream>();
      return {
        name: context.hop,
        farEnd: isCarrier && 'instance' in place ? await findFarEnd(api, place, attempt) : undefined,
        async prepare(target, preparing) {
          addressOf(target, spec);
          // A bare token has not been near Google yet. Any answer but "who are you?" proves it.
          if (!expiration) await api.call('compute', `projects/${place.project}?fields=name`, preparing);
        },
        async connect(target, connecting) {
          const stream = await openStream(api, context, addressOf(target, spec), connecting);
          streams.add(stream.once('close', () => streams.delete(stream)));
          return stream;
        },
        close() {
          for (const stream of streams) stream.abandon();
          return Promise.resolve();
        },
      };
    },
  };
}

function addressOf(target: Target, { place, isCarrier }: IapSpec): Address {
  if (!('host' in target)) throw new Error(`IAP cannot connect to ${formatTarget(target)}.`);
  if ('instance' in place) {
    const { instance, zone, project } = place;
    const names = [
      instance,
      `${instance}.${zone}.c.${project}.internal`,
      `${instance}.c.${project}.internal`,
    ];
    return isCarrier ? target : { host: instance, port: portOnMachine(target, BLOCK, names) };
  }
  if (target.host !== 'localhost') return target;
  throw new JumphostError({
    code: 'invalid-setting',
    cause: `The target names no host, and ${place.group} is a group of hosts.`,
    remedy: 'Give `hostname` and `port`, or `url`.',
    tunnelSetting: 'target',
  });
}
