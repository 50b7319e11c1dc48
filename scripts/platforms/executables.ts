import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { transformSync } from 'esbuild';
import { builtFor } from '../../test/platforms/machines/machine.ts';
import { digestOf, unlessFresh } from '../build/files.ts';
import { packScript } from '../build/launcher/packing.ts';
import { asScriptFunction, MAIN_SCRIPT } from '../build/launcher/run-scripts.ts';
import { nodeBinary } from '../build/node-binary.ts';
import { BUNDLE } from '../build/paths.ts';
import { lockedNode, platformNamed } from '../build/platforms.ts';
import { buildForRelease } from '../release/native.ts';
import { goProgram } from '../tools/go.ts';
import { arm64Glibc, qemuArm64, wine } from '../tools/other-systems.ts';

const STAND_IN = new URL('../../test/platforms/machines/windows-stand-in.ts', import.meta.url);
const WINDOWS_API = fileURLToPath(new URL('../../test/platforms/machines/windows-api', import.meta.url));

/** For each emulated machine, what installs its tools and builds its programs. */
export const PREPARE: Record<string, () => Promise<void>> = {
  async qemu() {
    await qemuArm64();
    await arm64Glibc();
    await build('linux_arm64', BUNDLE, builtFor('linux_arm64'));
  },
  async wine() {
    await wine();
    const windows = platformNamed('windows_amd64');
    await build(windows.name, BUNDLE, builtFor(windows.name));
    copyFileSync(await nodeBinary(windows), builtFor('windows-node'));
    copyFileSync(await goProgram(WINDOWS_API, [], 'windows'), builtFor('windows-api'));

    const { code } = transformSync(readFileSync(STAND_IN, 'utf8'), { loader: 'ts', format: 'cjs' });
    const standIn = builtFor('windows-stand-in');
    await unlessFresh(standIn, digestOf(code, lockedNode(windows).integrity), () => {
      writeFileSync(`${standIn}.cjs`, packScript(MAIN_SCRIPT, asScriptFunction(code)));
      return build(windows.name, `${standIn}.cjs`, standIn);
    });
  },
};

async function build(platform: string, bundle: string, output: string): Promise<void> {
  console.error(`Building ${output}`);
  mkdirSync(dirname(output), { recursive: true });
  await buildForRelease(bundle, output, platformNamed(platform));
}
