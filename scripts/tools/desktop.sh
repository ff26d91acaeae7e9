# shellcheck shell=bash
# A small X11 desktop with accessibility, and a dialog to operate.
from_debian "xvfb xauth dbus at-spi2-core openbox zenity xdotool wmctrl x11-utils libglib2.0-bin \
gsettings-desktop-schemas fonts-dejavu-core" Xvfb dbus-daemon openbox zenity xdotool wmctrl xprop gdbus
