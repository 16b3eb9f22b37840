# Muster's three programs, in an image that does not run as root. Its context is the clone.

# Any image with glibc 2.28 or newer. To compile in it, it needs apt, or else curl or wget.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
# cpu or cuda. The second brings its own CUDA libraries, so the host needs only the driver.
ARG VARIANT=cpu
COPY . /source
# An archive from `./dev package` in dist/ spares the compiling.
RUN set -e; cd /source; mkdir /opt/muster; \
    archive=$(ls -t dist/muster-*-"$VARIANT"-linux-x86_64.tar.gz 2>/dev/null | head -n 1); \
    if [ -n "$archive" ]; then \
      echo "installing $archive"; \
      tar --extract --gzip --file "$archive" --directory /opt/muster --strip-components 1; \
    else \
      command -v curl || command -v wget || \
        { apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl; }; \
      ./dev install $([ "$VARIANT" = cpu ] || echo "--$VARIANT") /opt/muster; \
    fi

FROM ${BASE}
COPY --from=build /opt/muster /opt/muster
COPY deploy/start-worker.sh /opt/muster/bin/start-worker
# A new volume takes the owner of the folder that it covers.
RUN useradd --uid 10001 --user-group --no-create-home muster && \
    install --directory --owner muster --group muster \
      /var/lib/muster /var/cache/muster /run/muster/secrets /run/muster/targets
ENV PATH=/opt/muster/bin:$PATH
USER 10001:10001
CMD ["muster", "--help"]
