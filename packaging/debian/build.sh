#!/bin/sh
# build.sh STAGE VERSION MAINTAINER PACKAGE: packs an installed tree as a Debian package.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
stage=$(realpath "$1") version=$2 maintainer=$3 package=$(realpath -m "$4")
cd "$stage"

library=$(find usr/lib -type f -name 'libktally.so.*')
strip --strip-unneeded --remove-section=.comment usr/bin/ktally "$library"
find usr/lib -name '*.a' -exec strip --strip-debug --enable-deterministic-archives {} +
gzip -9n usr/share/man/man1/ktally.1
mv usr/share/doc/ktally/LICENSE usr/share/doc/ktally/copyright
ln -s copyright usr/share/doc/ktally/LICENSE

# dpkg-shlibdeps insists on a source package's control file, but needs nothing from it.
mkdir DEBIAN debian
touch debian/control
depends=$(dpkg-shlibdeps -O "$stage/usr/bin/ktally" "$stage/$library")
rm -r debian

find etc -type f -printf '/%p\n' >DEBIAN/conffiles
find . -type f ! -path "./etc/*" ! -path "./DEBIAN/*" -printf "%P\0" | sort -z | xargs -0 md5sum >DEBIAN/md5sums
objdump -p "$library" |
    sed -n "s/^ *SONAME *\(.*\)\.so\.\(.*\)/\1 \2 ktally (>= $version)/p" >DEBIAN/shlibs
echo 'activate-noawait ldconfig' >DEBIAN/triggers
install -m 755 "$here/postinst.sh" DEBIAN/postinst
install -m 755 "$here/prerm.sh" DEBIAN/prerm
sed -e "s#@VERSION@#$version#" -e "s#@ARCHITECTURE@#$(dpkg --print-architecture)#" \
    -e "s#@MAINTAINER@#$maintainer#" -e "s#@SIZE@#$(du -sk . | cut -f 1)#" \
    -e "s#@DEPENDS@#${depends#shlibs:Depends=}#" "$here/control.in" >DEBIAN/control

dpkg-deb --root-owner-group -Zgzip --build . "$package"
