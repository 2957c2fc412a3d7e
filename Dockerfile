# Debian instead of Alpine, because ONNX Runtime requires glibc.
FROM node:26-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
# No package needs its install script, and ONNX Runtime's would download GPU libraries.
RUN npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier
COPY tsconfig.json ./
COPY src src
COPY scripts/fetch-model.mjs scripts/trim-onnxruntime.mjs scripts/
RUN node_modules/.bin/tsc --declaration false \
 && node_modules/.bin/vite build src/console \
 && node_modules/.bin/vite build src/cli \
 && chmod +x dist/cli/main.js \
 && npm prune --omit=dev --ignore-scripts --no-audit --no-fund --no-update-notifier
RUN node scripts/trim-onnxruntime.mjs
RUN MEMORY_LOCAL_MODEL_CACHE_DIR=models node scripts/fetch-model.mjs

FROM node:26-bookworm-slim
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/models models
COPY --from=build /app/package.json ./
COPY --from=build /app/dist dist
COPY datasets datasets
RUN ln -s /app/dist/cli/main.js /usr/local/bin/memoryd \
 && install -d -o 1000 -g 1000 /data
ENV NODE_ENV=production \
    NODE_DISABLE_COMPILE_CACHE=1 \
    MEMORY_ENABLE_SYSTEM=true \
    MEMORY_HOST=0.0.0.0 \
    MEMORY_DATA_DIR=/data \
    MEMORY_LOCAL_MODEL_CACHE_DIR=/app/models
# A numeric user lets Kubernetes verify runAsNonRoot. The process writes only to /data and /tmp.
USER 1000:1000
VOLUME /data
EXPOSE 8470 8471
ENTRYPOINT ["memoryd"]
CMD ["serve"]
