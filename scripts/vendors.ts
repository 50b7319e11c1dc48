// Runs test/vendors/, whose programs are too large for `npm test`. Each test installs those that it needs.
import { buildAndTest, conclude } from './tools/jest.ts';

const jest = ['--testMatch=**/test/vendors/**/*.vendor.ts', '--testTimeout=1200000'];
conclude(buildAndTest([...jest, ...process.argv.slice(2)]));
