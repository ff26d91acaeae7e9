# Pushes the release's own image, unchanged, to the repository's container registry, and attests it.
# `latest` is the highest version, which a fix to an older one must not take over.
name: Publish the image

on:
  workflow_call:
    inputs:
      plan:
        required: true
        type: string

permissions: {}

jobs:
  latest:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: write
    outputs:
      tag: ${{ steps.highest.outputs.tag }}
    steps:
      # GitHub has just marked this release as the latest, whatever its version.
      - id: highest
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          tag=$(gh release list --exclude-drafts --exclude-pre-releases --limit 1000 \
            --json tagName --jq '.[].tagName' | grep '^v[0-9]' | sort --version-sort | tail -n 1)
          gh release edit "$tag" --latest
          echo "tag=$tag" >>"$GITHUB_OUTPUT"

  push:
    needs: latest
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: artifacts-release
      - id: push
        env:
          TOKEN: ${{ github.token }}
          VERSION: ${{ fromJson(inputs.plan).releases[0].app_version }}
          LATEST: ${{ needs.latest.outputs.tag }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          tags=("$VERSION")
          [[ v$VERSION != "$LATEST" ]] || tags+=(latest)
          for tag in "${tags[@]}"; do
            skopeo copy --all --preserve-digests --digestfile digest \
              oci-archive:pi-setup-system-image.oci.tar "docker://$image:$tag"
          done
          printf 'image=%s\ndigest=%s\n' "$image" "$(cat digest)" >>"$GITHUB_OUTPUT"
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ steps.push.outputs.image }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true
          create-storage-record: false
