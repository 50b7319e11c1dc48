import { type Address, formatAddress } from '../../model/address.ts';
import { printable } from '../../system/printable.ts';
import { fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';

/** The release of AWS's own client whose protocol this is. The service and the agent choose features by it. */
export const CLIENT_VERSION = '1.2.764.0';
const FIRST_WITH_SMUX = '3.0.196.1';
const FIRST_WITH_REMOTE_HOSTS = '3.1.1374.0';
const STATUS = { done: 1, unsupported: 3 };

export interface AgentHandshake {
  readonly response: Buffer;
  readonly agentVersion: string;
  readonly isMultiplexed: boolean;
  /** Set if the session must not be used. */
  readonly objection?: readonly [why: string, remedy: string];
}

export function isInstanceItself(host: string): boolean {
  return ['', 'localhost', '127.0.0.1'].includes(host.toLowerCase());
}

function isAtLeast(version: string, least: string): boolean {
  const parts = version.split('.').map(Number);
  const difference = least.split('.').map((part, index) => (parts[index] ?? 0) - Number(part));
  return (difference.find((part) => part !== 0) ?? 0) >= 0;
}

/** Reads the agent's request, in which it says where the session leads, and compares that with the target. */
export function answerHandshake(request: Buffer, target: Address, needsMany: boolean): AgentHandshake {
  const { AgentVersion, RequestedClientActions } = objectIn(request);
  const actions = [RequestedClientActions ?? []].flat().slice(0, 8).map(fieldsOf);
  const types = actions.map(({ ActionType }) => printable(stringOrEmpty(ActionType), 32));
  const { SessionType, Properties } = fieldsOf(actions[types.indexOf('SessionType')]?.ActionParameters);
  const { host, portNumber, type } = fieldsOf(Properties);
  const actual = { host: stringOrEmpty(host) || 'localhost', port: Number(stringOrEmpty(portNumber)) };
  const agentVersion = printable(stringOrEmpty(AgentVersion), 32);
  const isLocalForwarding = type === 'LocalPortForwarding';
  const isMultiplexed = isLocalForwarding && isAtLeast(agentVersion, FIRST_WITH_SMUX);

  const objection = (): AgentHandshake['objection'] => {
    const useAws = "Leave `document` out to use AWS's own.";
    const isLocal = isInstanceItself(target.host);
    const unknown = types.find((name) => name !== 'SessionType');
    if (SessionType !== 'Port' || (needsMany && !isLocalForwarding))
      return ['its document does not forward a local port', useAws];
    if (unknown !== undefined)
      return [`the agent asks for ${unknown}, which port sessions do not have`, useAws];
    const isSameHost = isLocal
      ? isInstanceItself(actual.host)
      : actual.host.toLowerCase() === target.host.toLowerCase();
    if (!isSameHost || actual.port !== target.port) {
      return [
        `its document leads to ${printable(formatAddress(actual))}`,
        'Make that the target, or use another `document`.',
      ];
    }
    // An older agent would ignore the host, and connect to that port of the instance.
    if ((needsMany && !isMultiplexed) || (!isLocal && !isAtLeast(agentVersion, FIRST_WITH_REMOTE_HOSTS))) {
      return [
        `the agent's version is ${agentVersion}`,
        `Update the SSM Agent to ${FIRST_WITH_REMOTE_HOSTS} or later.`,
      ];
    }
    return undefined;
  };

  const ProcessedClientActions = types.map((ActionType) => ({
    ActionType,
    ActionStatus: ActionType === 'SessionType' ? STATUS.done : STATUS.unsupported,
  }));
  const response = Buffer.from(JSON.stringify({ ClientVersion: CLIENT_VERSION, ProcessedClientActions }));
  return { response, agentVersion, isMultiplexed, objection: objection() };
}
