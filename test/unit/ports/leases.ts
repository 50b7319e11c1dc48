// Leases for the tables of cases. Each takes a block's id and any number of changes.
import { listenAddressOf, specOf } from './machine.ts';

export const PORT = 20_000;
export const KEY = '00000000aaaaaaaa';
export const RUN = { pid: 10, startedAt: '1' };
export const OTHER_RUN = { pid: 20, startedAt: '1' };

let since = 0;

export function held(state, blockId, ...changes) {
  const {
    target = 'db',
    sidecar = 'one',
    isReservation = false,
    health = 'running',
    listenAddress = listenAddressOf(PORT),
    findsCallers = true,
    mayMove,
    suppliesSecrets,
    plannedAs,
    reopens,
    renews,
    ...lease
  } = Object.assign({}, ...changes);
  const portSource = state === 'configured' ? 'configured' : 'recorded';
  const defaults = {
    owner: RUN,
    form: 'resource',
    access: 'user',
    key: KEY,
    portSource,
    plugin: { pid: 11, startedAt: 0 },
  };
  return {
    ...{
      lease: { ...defaults, blockId, state, ...lease },
      spec: specOf(target),
      listenAddress,
      id: ++since,
      since,
      renews,
    },
    ...{
      sidecar,
      isReservation,
      health,
      findsCallers,
      mayMove,
      suppliesSecrets,
      plannedAs,
      reopens,
      hasPluginEnded: () => true,
    },
  };
}

export const [configured, recorded, saved, leaving] = ['configured', 'recorded', 'saved', 'leaving'].map(
  (state) =>
    (blockId, ...changes) =>
      held(state, blockId, ...changes),
);

export const api = { target: 'api' };
export const otherRun = { owner: OTHER_RUN };
export const otherRoute = { sidecar: 'two' };
export const reserved = { sidecar: 'none', isReservation: true };
export const data = { form: 'data' };
export const planned = { form: 'planned' };
export const chosen = { portSource: 'chosen' };
