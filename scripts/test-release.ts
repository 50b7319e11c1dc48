// Runs test/release/, which builds whole releases and needs the compilers and signing tools.
import { installReleaseTestTools } from './tools/install.ts';
import { buildAndTest, conclude } from './tools/jest.ts';

const args = process.argv.slice(2);
// A narrowed run installs only what its tests ask for.
if (args.length === 0) await installReleaseTestTools();
conclude(buildAndTest(['--testMatch=**/test/release/*.release.ts', '--testTimeout=180000', ...args]));
