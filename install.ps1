& {
# Installs pi-setup-system on Windows, after checking it against SHA256SUMS.
# The braces keep PowerShell from running a script that was cut off on its way here, and keep
# these settings out of the caller's session. Failures throw, as `exit` would close that session.
#
#   PI_INSTALL_DIR       where the binary goes (default: %LOCALAPPDATA%\Programs)
#   PI_INSTALL_VERSION   the version to install, or `latest` (default: this script's release)
#   PI_INSTALL_BASE_URL  the folder with the archives and SHA256SUMS: https://, http:// or file://
Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'

# A release fills these two in.
$releases = ''
$releaseVersion = ''

$name = 'pi-setup-system'
$onWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'

# Even one that holds a slash or a space.
function Hide-Password([string] $Url) {
    $Url -replace '://([^/]*:.*|[^/]*)@', '://***@'
}

function Get-Target {
    if (-not ($onWindows -or $env:PI_INSTALL_DIR)) {
        throw 'this system is not supported by this script; use install.sh on Linux and macOS'
    }
    # The machine's own value names the real processor, even to an emulated PowerShell.
    $arch = [Environment]::GetEnvironmentVariable('PROCESSOR_ARCHITECTURE', 'Machine')
    if (-not $arch) { $arch = $env:PROCESSOR_ARCHITECTURE }
    if (-not $arch) { $arch = "$([Runtime.InteropServices.RuntimeInformation]::OSArchitecture)" }
    if ($arch -in 'AMD64', 'X64') { return 'x86_64-pc-windows-gnullvm' }
    if ($arch -eq 'ARM64') { return 'aarch64-pc-windows-gnullvm' }
    throw "Windows on $arch is not supported; there are builds for x86_64 and arm64"
}

function Get-Source([string] $Version) {
    if ($Version -match '[^0-9A-Za-z.+-]') { throw "PI_INSTALL_VERSION is not a version: $Version" }
    if ($env:PI_INSTALL_BASE_URL -match '^(https?|file)://') { return $env:PI_INSTALL_BASE_URL.TrimEnd('/') }
    if ($env:PI_INSTALL_BASE_URL) {
        throw 'PI_INSTALL_BASE_URL must start with https://, http:// or file://'
    }
    if (-not $releases) {
        throw 'this copy of the installer belongs to no published release; set PI_INSTALL_BASE_URL to the folder that holds the archives and SHA256SUMS'
    }
    if ($Version -eq 'latest') { return "$releases/latest/download" }
    if ($Version) { return "$releases/download/v$Version" }
    "$releases/download/v$releaseVersion"
}

function Get-Folder {
    if ($env:PI_INSTALL_DIR) {
        return $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($env:PI_INSTALL_DIR)
    }
    if (-not $env:LOCALAPPDATA) { throw 'LOCALAPPDATA is not set; set PI_INSTALL_DIR' }
    [IO.Path]::Combine($env:LOCALAPPDATA, 'Programs')
}

# WebRequest is in both PowerShell 5.1 and 7, and reads file:// too. Redirects are followed here,
# since 5.1 would follow one from HTTPS to HTTP.
function Get-Response([uri] $First) {
    $url = $First
    foreach ($hop in 0..20) {
        $request = [Net.WebRequest]::Create($url)
        if ($url.IsFile) { return $request.GetResponse() }
        $request.AllowAutoRedirect = $false
        if ($First.UserInfo -and $url.Authority -eq $First.Authority) {
            $login = [Text.Encoding]::UTF8.GetBytes([uri]::UnescapeDataString($First.UserInfo))
            $request.Headers['Authorization'] = 'Basic ' + [Convert]::ToBase64String($login)
        }
        $response = $request.GetResponse()
        if ([int] $response.StatusCode -lt 300) { return $response }
        $url = [uri]::new($url, $response.Headers['Location'])
        $response.Dispose()
        if ($url.Scheme -notin 'https', $First.Scheme) { throw 'it redirects to an address that is not HTTPS' }
    }
    throw 'it redirects more than 20 times'
}

function Get-Download([string] $Address) {
    $shown = Hide-Password $Address
    $protocols = [Net.ServicePointManager]::SecurityProtocol
    $content = [IO.MemoryStream]::new()
    try {
        # Zero lets the system choose. Any other list may date from before TLS 1.2.
        if ([int] $protocols) { [Net.ServicePointManager]::SecurityProtocol = $protocols -bor 3072 }
        $response = Get-Response ([uri]::new($Address))
        try {
            $length = $response.ContentLength
            $response.GetResponseStream().CopyTo($content)
        } finally { $response.Dispose() }
        if ($content.Length -lt $length) { throw 'the connection was closed early' }
    } catch {
        throw "cannot download ${shown}: $($_.Exception.GetBaseException().Message)"
    } finally {
        [Net.ServicePointManager]::SecurityProtocol = $protocols
    }
    $bytes = $content.ToArray()
    if ([Text.Encoding]::ASCII.GetString($bytes, 0, [Math]::Min(512, $bytes.Length)) -match '<(!doctype|html|head|body|\?xml)') {
        throw "$shown is an HTML page, not the file; a proxy or a sign-in page may be in the way"
    }
    [IO.MemoryStream]::new($bytes)
}

function Get-CheckedArchive([string] $Base, [string] $Archive) {
    $sums = [IO.StreamReader]::new((Get-Download "$Base/SHA256SUMS")).ReadToEnd()
    $download = Get-Download "$Base/$Archive"
    $lines = [regex]::Matches($sums, "(?m)^ *([0-9A-Fa-f]{64})[ \t*./]*$([regex]::Escape($Archive))\s*$")
    if ($lines.Count -eq 0) { throw "$(Hide-Password $Base)/SHA256SUMS has no checksum for $Archive" }
    $digest = [Security.Cryptography.SHA256]::Create().ComputeHash($download)
    $found = [BitConverter]::ToString($digest).Replace('-', '').ToLowerInvariant()
    foreach ($line in $lines) {
        $expected = $line.Groups[1].Value
        if ($found -ne $expected) {
            throw "the checksum of $Archive is $found, but SHA256SUMS says $expected; the download is damaged or was altered, and nothing was installed"
        }
    }
    Add-Type -AssemblyName System.IO.Compression
    try { [IO.Compression.ZipArchive]::new($download) } catch {
        throw "cannot unpack ${Archive}: $($_.Exception.GetBaseException().Message)"
    }
}

function Open-Entry($Zip, [string] $Entry) {
    $found = $Zip.GetEntry($Entry)
    if (-not $found) { throw "cannot unpack the archive: it has no $Entry" }
    $found.Open()
}

# A virus scanner keeps a new program open for a moment, and nothing can rename or delete it then.
function Invoke-Patiently([scriptblock] $Change) {
    foreach ($wait in 50, 100, 200, 400, 800, 1600, 3200) {
        try { return & $Change } catch [IO.IOException], [UnauthorizedAccessException] {
            Start-Sleep -Milliseconds $wait
        }
    }
    & $Change
}

# The new binary is tried beside its final place, and then renamed into it.
function Install-Binary([IO.Stream] $Content, [string] $Binary) {
    if ([IO.Directory]::Exists($Binary)) { throw "$Binary is a directory; move it away" }
    $folder = [IO.Path]::GetDirectoryName($Binary)
    $stem = [IO.Path]::Combine($folder, ".$name.$([guid]::NewGuid().ToString('N'))")
    $draft, $old = "$stem.exe", "$stem.old"
    try {
        $null = [IO.Directory]::CreateDirectory($folder)
        $file = [IO.File]::Create($draft)
    } catch {
        throw "cannot write in ${folder}: $($_.Exception.GetBaseException().Message) Set PI_INSTALL_DIR to a folder you can write in."
    }
    try {
        try { $Content.CopyTo($file); $file.Flush($true) } finally { $file.Dispose() }
        if ($onWindows) {
            $null = & $draft --version
            if ($LASTEXITCODE) { throw "the new binary does not run here: exit status $LASTEXITCODE" }
        }
        Invoke-Patiently {
            # A running program cannot be overwritten, but it can be renamed.
            if ([IO.File]::Exists($Binary)) { [IO.File]::Replace($draft, $Binary, $old) } else { [IO.File]::Move($draft, $Binary) }
        }
    } catch {
        throw "cannot install ${Binary}: $($_.Exception.GetBaseException().Message)"
    } finally {
        if ([IO.File]::Exists($old) -and -not [IO.File]::Exists($Binary)) { Invoke-Patiently { [IO.File]::Move($old, $Binary) } }
        Invoke-Patiently { [IO.File]::Delete($draft) }
    }
    # One that is still running stays until the next install.
    Get-ChildItem -LiteralPath $folder -Filter ".$name.*.old" -Force | Remove-Item -Force -ErrorAction Ignore
}

function Write-PathAdvice([string] $Binary) {
    $folder = [IO.Path]::GetDirectoryName($Binary)
    $listed = "$env:PATH".Split([IO.Path]::PathSeparator) | ForEach-Object { $_.TrimEnd('\', '/') }
    if ($listed -notcontains $folder.TrimEnd('\', '/')) {
        return "$folder is not on your PATH. Add it, or use the full path above."
    }
    $first = Get-Command $name -CommandType Application -ErrorAction Ignore | Select-Object -First 1
    if ($first -and $first.Source -ne $Binary) { "$($first.Source) comes before it on your PATH." }
}

$target = Get-Target
$version = "$env:PI_INSTALL_VERSION" -replace '^v'
$base = Get-Source $version
$binary = [IO.Path]::Combine((Get-Folder), "$name.exe")
$zip = Get-CheckedArchive $base "$name-$target.zip"
if ($version -notin '', 'latest') {
    $offered = [IO.StreamReader]::new((Open-Entry $zip 'VERSION')).ReadToEnd().Trim()
    if ($offered -ne $version) { throw "$(Hide-Password $base) holds $name $offered, not version $version" }
}
Install-Binary (Open-Entry $zip "$name.exe") $binary
"Installed $name for Windows at $binary"
Write-PathAdvice $binary
}
