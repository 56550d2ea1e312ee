import '../dist/Sinter is not built - run npm run build or reinstall with scripts allowed.js';
import '@sinter/register';
