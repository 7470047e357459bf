# Build from the repository's root: docker build -f docker/Dockerfile -t offergate .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local && strip /usr/local/bin/offergate

FROM debian:bookworm-slim
# A new volume takes its owner from this folder.
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/offergate
# For https masters, unless mesos.ca_file is set.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/offergate /usr/local/bin/
ENV STATE_DIRECTORY=/var/lib/offergate
USER 65532:65532
VOLUME /var/lib/offergate
EXPOSE 5055 5056
# Not --ready: a standby, or a gate that waits for a leader, gains nothing from a restart.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["offergate", "health"]
ENTRYPOINT ["offergate"]
CMD ["run", "--config", "/etc/offergate/offergate.toml"]
