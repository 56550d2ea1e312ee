// The compilers that build the tarballs' addons: GCC 14 from conda-forge, against glibc 2.28 and MinGW-w64.

const FILES = {
  'linux-64/binutils_impl_linux-64-2.46.1-default_hfdba357_103.conda':
    '98f9ddc6dc5d56a824b7eaea5bab6ad4bb47642288fc70d6b1b4024ac39d5595',
  'linux-64/binutils_impl_linux-aarch64-2.45.1-default_hc5fa074_102.conda':
    '5a9d58f2f7cb2066e64fda3ba6e352ae947d0be25774d6270cb9dc98f00be821',
  'linux-64/binutils_impl_win-64-2.45.1-default_h4f5feae_102.conda':
    '856eed63ca2a558432856b809fcaa668654c26dc8ddde7dda11374d09232c994',
  'linux-64/gcc_impl_linux-64-14.3.0-h054831b_20.conda':
    '09bb9b0d54b012c36a115e3ecebc80276df261555e847afbb3fbc7ab5566408c',
  'linux-64/gcc_impl_linux-aarch64-14.3.0-h5aab4ac_18.conda':
    'd3f1af3ba843b8e54a20bd9730eef8451a0ef699b1b794499bf492fb4ea7642a',
  'linux-64/gcc_impl_win-64-14.3.0-h22572e9_18.conda':
    '4d4484a4da47745bf3efd98724ae952244eb46ff10bbfebe069bb7f0991c5b77',
  'linux-64/gxx_impl_linux-64-14.3.0-h99ea42b_20.conda':
    '8cd46d6f94a5a34181492549e1e56e5795337007289e6ca30d9ff1864f0e33c1',
  'linux-64/gxx_impl_linux-aarch64-14.3.0-h584b346_18.conda':
    'f5500eff438db85f9f6808df5cd9e433bbd2925b8a33c566433f78b115546dcf',
  'linux-64/gxx_impl_win-64-14.3.0-h8d1ef71_18.conda':
    '78a8e1dd4217f3d3bc7d15d33c8c767a46804a3eab195b434048d1ab382bcfec',
  'noarch/kernel-headers_linux-64-4.18.0-he073ed8_9.conda':
    '41557eeadf641de6aeae49486cef30d02a6912d8da98585d687894afd65b356a',
  'noarch/kernel-headers_linux-aarch64-4.18.0-h05a177a_9.conda':
    '5d224bf4df9bac24e69de41897c53756108c5271a0e5d2d2f66fd4e2fbc1d84b',
  'linux-64/ld_impl_linux-64-2.46.1-default_hbd61a6d_103.conda':
    '901649b1edbe841fd4ee7e2d491a05184ed540eb01cdae506872f344babc1d28',
  'linux-64/ld_impl_linux-aarch64-2.45.1-default_h27e1c4c_102.conda':
    '68ca2efa29a437a2a7228e3675d006b79fe8275b12ffcd2b9800e602a321f728',
  'linux-64/ld_impl_win-64-2.45.1-default_h03da7db_102.conda':
    '169c3d1e3a87c5b0c637c8fbe0a9a60ee8e4b964aaa58dec0f38b4bd448176fa',
  'linux-64/libgcc-16.2.0-ha9f2e26_7.conda': 'e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea',
  'noarch/libgcc-devel_linux-64-14.3.0-hf649bbc_120.conda':
    '9e2a3e7de26fc149707f9ff3988dc3e6a0b9534aea1bedcaa6ec9ba93dfdd013',
  'noarch/libgcc-devel_linux-aarch64-14.3.0-h8c5ef91_18.conda':
    'd997ed64b78f209559a9b1c8b258380079bfa5b8744d492399fd05c26b0976e7',
  'noarch/libgcc-devel_win-64-14.3.0-hd2fb408_18.conda':
    '007d94c5385e1966de44fbfeda3643c6b7e17ba1fa84b4ba8ebe5c6f53b4415d',
  'linux-64/libstdcxx-16.2.0-h934c35e_7.conda': 'fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745',
  'noarch/libstdcxx-devel_linux-64-14.3.0-h9f08a49_120.conda':
    '5b7fd889a648c71d71a7cdda09107c0f189aa306f77c33cd66678a56cb225e53',
  'noarch/libstdcxx-devel_linux-aarch64-14.3.0-h0da540a_18.conda':
    '928c44315d7871c715142564ea7a13b617822ece0ac76ed3eefc4c0c7e018038',
  'noarch/libstdcxx-devel_win-64-14.3.0-hd91c1df_18.conda':
    '0d985260b91000dd4b25105cabb7acdf0b58edd1fc96b591d662f646a15390cb',
  'linux-64/libzlib-1.3.2-h25fd6f3_3.conda': 'eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736',
  'noarch/m2w64-sysroot_win-64-12.0.0.r4.gg4f2fc60ca-h707e725_10.conda':
    '64648567644b071c0cf2e5e5ea4cd34ec6ef77f629e2efadbc0c5da740f826ad',
  'noarch/mingw-w64-ucrt-x86_64-crt-git-12.0.0.r4.gg4f2fc60ca-h707e725_10.conda':
    '59b3033b4a72fffcdffa9b95b3798e746d73f805d8413f07dcc3d97561e0f305',
  'noarch/mingw-w64-ucrt-x86_64-headers-git-12.0.0.r4.gg4f2fc60ca-h707e725_10.conda':
    '61e3e1bc4ef38ea296e33f88454b8c122f8fdea02f9f25eefcfb299c421fcc56',
  'noarch/mingw-w64-ucrt-x86_64-windows-default-manifest-6.4-hd6d0fc0_7.conda':
    '06f3c2d25169da1c91d29cd46e70a08401a5b703ef13b2f1b2be85f88cf2c1e4',
  'noarch/mingw-w64-ucrt-x86_64-winpthreads-git-12.0.0.r4.gg4f2fc60ca-h707e725_10.conda':
    'ec9d92ec0f5f12d53b73b1612fe123d0d734ce39f75e8acf294cc34a90d87024',
  'noarch/sysroot_linux-64-2.28-h4ee821c_9.conda': 'c47299fe37aebb0fcf674b3be588e67e4afb86225be4b0d452c7eb75c086b851',
  'noarch/sysroot_linux-aarch64-2.28-h585391f_9.conda':
    '1bd2db6b2e451247bab103e4a0128cf6c7595dd72cb26d70f7fadd9edd1d1bc3',
  'linux-64/zstd-1.5.7-hb78ec9c_7.conda': '47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60',
};

/** @type {import('../setup/pins.mjs').CondaPackage[]} */
export const TOOLCHAINS = Object.entries(FILES).map(([file, sha256]) => ({ file, sha256, take: '.' }));
