// A master does not tell where it leads. Only its socket's name does, so that name must not fit another destination.
import type { ControlMaster } from '../../legs/ssh/spec.ts';
import { JumphostError } from '../../model/problem.ts';
import type { Machine } from '../../system/machine.ts';
import type { Evaluation, ProxyOrigin } from './evaluate.ts';
import { type Line, onlyWordOf, describeLine, wordsOf } from './lines.ts';
import type { Options } from './options.ts';
import { expandPath, tokensOf } from './tokens.ts';

export function controlMasterOf(
  evaluation: Evaluation,
  way: ProxyOrigin,
  machine: Machine,
): ControlMaster | undefined {
  const line = evaluation.options.first('controlpath');
  // OpenSSH for Windows has no masters.
  if (!line || machine.platform === 'win32') return undefined;
  try {
    return readControlPath(line, evaluation, way, machine);
  } catch (error) {
    // A path that cannot be expanded here, as for want of a variable, names no master.
    if (error instanceof JumphostError) return undefined;
    throw error;
  }
}

function readControlPath(
  line: Line,
  evaluation: Evaluation,
  way: ProxyOrigin,
  machine: Machine,
): ControlMaster | undefined {
  const { options } = evaluation;
  const word = onlyWordOf(line);
  if (word.toLowerCase() === 'none') return undefined;
  const destination = options.destination();
  const tokens = tokensOf(destination, machine);
  const uses = (letters: string): boolean =>
    [...word.matchAll(/%(.)/g)].some(([, letter = '']) => letters.includes(letter));

  // Behind a jump host or a proxy, even an equal address, port and user may be another machine's.
  const hasProxies = evaluation.destinationLines.some(({ keyword }) => keyword !== 'hostname');
  const isExact = uses('n') || (!hasProxies && uses('pC') && uses('rC'));
  const namesake = uses('hCk') && !isExact ? namesakeOf(evaluation) : undefined;
  const isToldApart = !namesake || (destination.jumpHost !== '' && uses('Cj'));
  // Older releases of OpenSSH leave the jump host out of %C.
  const hashes = [tokens.C, ...(namesake ? [] : [tokensOf({ ...destination, jumpHost: '' }, machine).C])];
  const usual = options.destinationOf({ host: options.query.host });
  const obstacles = [
    way === 'given' && 'it may have taken another way to the host than the settings name',
    !uses('hCkn') && !isForOneHost(line, options) && 'ControlPath is for several hosts, and has no %h',
    !isToldApart &&
      `${describeLine(namesake)} names the same address, which ControlPath needs %n to tell apart`,
    destination.port !== usual.port && !uses('pC') && 'the settings name a port, and ControlPath has no %p',
    destination.username !== usual.username &&
      !uses('rC') &&
      'the settings name a user, and ControlPath has no %r',
  ];
  return {
    paths: [...new Set(hashes)].flatMap((C) => expandPath(word, line, { ...tokens, C }, { machine }) ?? []),
    obstacle: obstacles.find((obstacle) => obstacle !== false),
    passesChangedKeys: /^(no|off|false)$/i.test(options.word('stricthostkeychecking') ?? ''),
  };
}

function isForOneHost(line: Line, options: Options): boolean {
  const block = options.blockOf(line);
  if (block?.keyword !== 'host' || /[*?]/.test(block.rest)) return false;
  const hostName = options.first('hostname');
  return (
    wordsOf(block).length === 1 ||
    (hostName !== undefined && options.blockOf(hostName) === block && !hostName.rest.includes('%'))
  );
}

/** Another block's HostName for this address. */
function namesakeOf({ options, destinationLines }: Evaluation): Line | undefined {
  const host = options.destination().host.toLowerCase();
  return destinationLines.find(
    (line) =>
      line.keyword === 'hostname' &&
      line !== options.first('hostname') &&
      line.rest.toLowerCase().replace(/["']|\s.*/g, '') === host,
  );
}
